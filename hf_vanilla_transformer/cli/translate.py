"""`vanilla-transformer translate`."""

import argparse

from .columns import add_columns, columns_from
from .options import Commands, add_beams, add_device, add_model, add_split, positive_int
from .printing import print_answers, unbroken


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "translate",
        help="translate lines of text or the rows of a table",
        description="Print one translation for each line or row, in order.",
    )
    add_model(parser)
    parser.add_argument("file", nargs="?", metavar="FILE", help="one text a line, or a table (default: standard input)")
    add_beams(parser)
    add_split(parser)
    parser.add_argument(
        "--batch-size", type=positive_int, default=32, metavar="N", help="sentences at once (default: 32)"
    )
    add_columns(parser)
    add_device(parser)
    return parser


def run(arguments: argparse.Namespace) -> int:
    from ..inference import translate_file

    options = {name: getattr(arguments, name) for name in ("beams", "batch_size", "split", "device")}
    return print_answers(
        translate_file(arguments.model, arguments.file, columns=columns_from(arguments), **options), unbroken
    )
