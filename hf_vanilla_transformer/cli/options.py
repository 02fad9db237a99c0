"""Arguments that several commands share."""

import argparse
from typing import Any, TypeAlias

Commands: TypeAlias = Any  # What `ArgumentParser.add_subparsers` returns; argparse has no public name for it.


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder or a Hub id")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: a GPU if there is one)")


def add_split(parser: argparse.ArgumentParser) -> None:
    meaning = "translate sentence by sentence (default: if the model learnt single sentences)"
    parser.add_argument("--split", action=argparse.BooleanOptionalAction, help=meaning)


def add_beams(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--beams", type=positive_int, metavar="N", help="beam size (default: the model's own)")
