"""`vanilla-transformer serve`."""

import argparse

from .options import Commands, add_device, add_model, positive_int


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    summary = "serve a page to type into, with the model's answer and the reasons for it"
    parser = commands.add_parser("serve", help=summary, description=f"{summary.capitalize()}.")
    add_model(parser)
    add = parser.add_argument
    add("--port", type=positive_int, metavar="N", help="(default: the first free one from 7860)")
    add("--host", default="127.0.0.1", metavar="NAME", help="0.0.0.0 lets other machines in (default: only this one)")
    add_device(parser)
    return parser


def run(arguments: argparse.Namespace) -> None:
    from ..serving.server import serve

    serve(arguments.model, port=arguments.port, host=arguments.host, device=arguments.device)
