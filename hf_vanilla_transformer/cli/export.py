"""`vanilla-transformer export`."""

import argparse
import shlex
import sys

from .options import Commands, add_model


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    summary = "write a translator for CTranslate2, or a classifier as ONNX"
    parser = commands.add_parser("export", help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    add_model(parser)
    parser.add_argument(
        "--format", choices=["ctranslate2", "onnx"], default="ctranslate2", help="(default: %(default)s)"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--quantization", choices=["float32", "int8"], default="float32", help="of the weights (default: %(default)s)"
    )
    return parser


def run(arguments: argparse.Namespace) -> None:
    from ..convert.exporting import export_model

    folder = export_model(arguments.model, arguments.out, arguments.format, arguments.quantization)
    program = shlex.quote(str(folder / "translate.py"))
    hint = "Its README.md shows how to run it." if arguments.format == "onnx" else f"Try it: python {program} < FILE"
    print(f"Wrote {folder}. {hint}", file=sys.stderr)
