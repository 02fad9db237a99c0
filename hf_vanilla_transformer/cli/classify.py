"""`vanilla-transformer classify`."""

import argparse
from typing import TYPE_CHECKING

from .columns import add_columns, columns_from
from .options import Commands, add_device, add_model, add_out, out_options
from .printing import json_line, one_line, print_answers

if TYPE_CHECKING:
    from ..inference import Prediction


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "classify",
        help="classify lines of text or the rows of a table",
        description="Print the label, a tab and its probability for each line or row, in order.",
    )
    add_model(parser)
    parser.add_argument("file", nargs="?", metavar="FILE", help="one text a line, or a table (default: standard input)")
    add_columns(parser)
    parser.add_argument("--json", action="store_true", help="print JSON objects with every label's probability")
    add_out(parser)
    add_device(parser)
    return parser


def run(arguments: argparse.Namespace) -> int:
    from ..inference import classify_file

    options = out_options(arguments) | {"device": arguments.device}
    predictions = classify_file(arguments.model, arguments.file, columns_from(arguments), **options)
    return print_answers(predictions, None if arguments.out else _as_json if arguments.json else _as_columns)


def _as_json(prediction: "Prediction") -> str:
    return json_line(vars(prediction))


def _as_columns(prediction: "Prediction") -> str:
    labels = [prediction.label] if isinstance(prediction.label, str) else prediction.label
    return one_line(",".join(labels)) + "\t" + ",".join(f"{prediction.scores[label]:.4f}" for label in labels)
