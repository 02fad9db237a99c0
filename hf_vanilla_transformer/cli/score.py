"""`vanilla-transformer score`."""

import argparse

from .columns import add_columns, add_data, columns_from
from .options import Commands, add_device, add_model
from .printing import json_line, print_answers


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "score",
        help="print how likely a translator finds each pair",
        description="Print the natural-log probability of each target with its end token, one line for each row.",
    )
    add_model(parser)
    add_data(parser)
    add_columns(parser)
    parser.add_argument("--json", action="store_true", help="print JSON objects, with the number of tokens")
    add_device(parser)
    return parser


def run(arguments: argparse.Namespace) -> int:
    from ..inference.scoring import score

    scores = score(arguments.model, arguments.data, columns_from(arguments), device=arguments.device)
    if arguments.json:
        return print_answers(scores, lambda each: json_line(vars(each)))
    return print_answers(scores, lambda each: f"{each.log_probability:.6f}")
