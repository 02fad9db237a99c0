"""`vanilla-transformer evaluate`."""

import argparse

from .columns import add_columns, add_data, columns_from
from .options import Commands, add_ensemble, add_evaluation, add_model, add_out, evaluation_options, out_options
from .printing import json_line, one_line


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "evaluate",
        help="score a model on examples",
        description="Score a translator by BLEU, chrF, exact match and character error rate, "
        "or a classifier by accuracy and F1. Scores go from 0 to 100.",
    )
    add_model(parser)
    add_data(parser)
    add_columns(parser)
    add_evaluation(parser)
    add_ensemble(parser)
    add_out(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def run(arguments: argparse.Namespace) -> None:
    from ..tasks.metrics import SCORE_NAMES
    from ..training.evaluation import evaluate

    options = (
        evaluation_options(arguments) | out_options(arguments, prints_answers=False) | {"ensemble": arguments.ensemble}
    )
    scores = evaluate(arguments.model, arguments.data, columns_from(arguments), **options)
    if arguments.json:
        print(json_line(scores))
        return
    for key, name in SCORE_NAMES.items():
        if key in scores:
            print(f"{name.split()[0]:<9} {scores[key]:.2f}")
    if "signature" in scores:
        print(f"Signature {scores['signature']}")
    if "classes" in scores:
        print("\nPrecision  Recall      F1    Rows  Class")  # The name comes last, as Hangul is two columns wide.
        for name, figures in scores["classes"].items():
            print("{precision:9.2f} {recall:7.2f} {f1:7.2f} {rows:7d} ".format_map(figures), one_line(name))
