"""`vanilla-transformer evaluate`."""

import argparse
import json

from .columns import add_columns, add_data, columns_from
from .options import Commands, add_beams, add_device, add_model, add_split
from .printing import one_line


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "evaluate",
        help="score a model on examples",
        description="Score a translator by sacreBLEU and chrF, or a classifier by accuracy and F1, from 0 to 100.",
    )
    add_model(parser)
    add_data(parser)
    add_columns(parser)
    add_beams(parser)
    add_split(parser)
    parser.add_argument(
        "--tokenize", metavar="NAME", help="sacreBLEU's tokenizer, such as none or char (default: by the script)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_device(parser)
    return parser


def run(arguments: argparse.Namespace) -> None:
    from ..tasks.metrics import SCORE_NAMES
    from ..training.evaluation import evaluate

    options = {name: getattr(arguments, name) for name in ("beams", "tokenize", "split", "device")}
    scores = evaluate(arguments.model, arguments.data, columns_from(arguments), **options)
    if arguments.json:
        print(json.dumps(scores, ensure_ascii=False))
        return
    for key, name in SCORE_NAMES.items():
        if key in scores:
            print(f"{name:<10}{scores[key]:.2f}")
    if "signature" in scores:
        print(f"Signature {scores['signature']}")
    if "classes" in scores:
        print("\nPrecision  Recall      F1    Rows  Class")  # The name comes last, as Hangul is two columns wide.
        for name, figures in scores["classes"].items():
            print("{precision:9.2f} {recall:7.2f} {f1:7.2f} {rows:7d} ".format_map(figures), one_line(name))
