"""`vanilla-transformer explain`."""

import argparse
import sys

from ..inspection.saving import format_of
from .options import Commands, add_device, add_model, positive_int


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    summary = "score each word for its part in a classifier's label"
    parser = commands.add_parser("explain", help=summary, description=f"{summary.capitalize()}.")
    add_model(parser)
    parser.add_argument("text", metavar="TEXT", help="the sentence")
    parser.add_argument("--pair", metavar="TEXT", help="the second text, for a classifier that takes two")
    parser.add_argument("--label", help="the label to explain (default: the most probable)")
    parser.add_argument(
        "--method",
        choices=["gradients", "rollout", "both"],
        help="integrated gradients, attention rollout, or both (the default)",
    )
    parser.add_argument("--out", metavar="FILE", help="also write highlighted text (.html, .png, .svg) or .json")
    parser.add_argument("--max-tokens", type=positive_int, metavar="N", help="the longest text (default: 256)")
    add_device(parser)
    return parser


def run(arguments: argparse.Namespace) -> None:
    if arguments.out is not None:
        format_of(arguments.out)  # Refused now, rather than after the model has loaded.
    from ..inspection.explanation import explain
    from ..inspection.forward import MAX_TOKENS

    found = explain(
        arguments.model,
        arguments.text,
        arguments.label,
        method=arguments.method,
        pair=arguments.pair,
        device=arguments.device,
        max_tokens=arguments.max_tokens or MAX_TOKENS,
    )
    print(f"Explaining {found.label} ({found.probability:.3f}).", file=sys.stderr)
    if found.other_prediction:
        print(found.other_prediction, file=sys.stderr)
    print(*found.scores, "word", sep="\t")
    for word, *scores in zip(found.words, *found.scores.values(), strict=True):
        print(*(f"{score:z.4f}" for score in scores), word, sep="\t")
    if arguments.out is not None:
        print(f"Wrote {found.save(arguments.out)}.", file=sys.stderr)
