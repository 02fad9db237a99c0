"""`vanilla-transformer attention`."""

import argparse
import sys

from ..inspection.saving import format_of
from .options import Commands, add_beams, add_device, add_model, positive_int


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    summary = "draw a model's attention on one sentence"
    parser = commands.add_parser("attention", help=summary, description=f"{summary.capitalize()}.")
    add_model(parser)
    parser.add_argument("text", metavar="TEXT", help="the sentence")
    parser.add_argument("--pair", metavar="TEXT", help="the second text, for a classifier that takes two")
    parser.add_argument("--target", metavar="TEXT", help="a translation to follow (default: the model's own)")
    parser.add_argument(
        "--out", required=True, metavar="FILE", help=".html (interactive), .png or .svg (a figure), or .json (numbers)"
    )
    parser.add_argument("--words", action="store_true", help="merge subwords into words")
    parser.add_argument("--max-tokens", type=positive_int, metavar="N", help="the most tokens a side (default: 256)")
    add_beams(parser)
    add_device(parser)
    add = parser.add_argument_group(
        "view", "What a figure shows, or what a page opens on. Layers and heads count from 0; -1 is the last."
    ).add_argument
    add("--kind", choices=["cross", "encoder", "decoder"], help="(default: cross, or encoder for a classifier)")
    add("--layer", type=int, metavar="N", help="(default: a figure has all)")
    add("--head", type=_head, metavar="N|mean", help="(default: a figure has all)")
    return parser


def run(arguments: argparse.Namespace) -> None:
    format_of(arguments.out)  # Refused now, rather than after the model has loaded.
    from ..inspection.forward import MAX_TOKENS
    from ..inspection.maps import attention_maps

    maps = attention_maps(
        arguments.model,
        arguments.text,
        arguments.target,
        beams=arguments.beams,
        pair=arguments.pair,
        device=arguments.device,
        max_tokens=arguments.max_tokens or MAX_TOKENS,
    )
    path = (maps.words() if arguments.words else maps).save(
        arguments.out, arguments.kind, arguments.layer, arguments.head
    )
    answer = maps.target if maps.label is None else maps.label
    if answer is not None:
        print(",".join(answer) if isinstance(answer, list) else answer)
    print(f"Wrote {path}.", file=sys.stderr)


def _head(text: str) -> int | str:
    try:
        return text if text == "mean" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a head's number or mean, not {text!r}") from None
