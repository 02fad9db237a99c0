"""Arguments that several commands share."""

import argparse
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeAlias

from ..errors import UserError

Commands: TypeAlias = Any  # What `ArgumentParser.add_subparsers` returns; argparse has no public name for it.


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"expected two words joined by =, not {text!r}")
    return name, value


def field_values(assignments: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Each value is a number, true, false or null, as JSON or Python spells it, or else a word."""

    def value_of(name: str, text: str) -> Any:
        for number in (int, float):
            with suppress(ValueError):
                return number(text)
        nothing = "none" if name == "positions" else None  # There it is one of the choices.
        return {"true": True, "false": False, "null": None, "none": nothing}.get(text.lower(), text)

    return {name: value_of(name, text) for name, text in assignments}


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder, a Hub id or a LoRA adapter")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: a GPU if there is one)")


def add_split(parser: argparse.ArgumentParser) -> None:
    meaning = "translate sentence by sentence (default: if the model learnt single sentences)"
    parser.add_argument("--split", action=argparse.BooleanOptionalAction, help=meaning)


def add_beams(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--beams", type=positive_int, metavar="N", help="beam size (default: the model's own)")


def add_length_penalty(parser: argparse.ArgumentParser) -> None:
    meaning = "higher favours longer translations; the paper has 0.6 (default: the model's own)"
    parser.add_argument("--length-penalty", type=float, metavar="X", help=meaning)


def add_ensemble(parser: argparse.ArgumentParser) -> None:
    meaning = "average the probabilities with this model's, which has the same vocabulary; repeatable"
    parser.add_argument("--ensemble", action="append", metavar="MODEL", help=meaning)


def add_evaluation(parser: argparse.ArgumentParser) -> None:
    """What `evaluation_options` reads."""
    add_beams(parser)
    add_length_penalty(parser)
    add_split(parser)
    add = parser.add_argument
    add("--reference", action="append", metavar="FILE", help="one more right translation for each row; repeatable")
    add("--tokenize", metavar="NAME", help="sacreBLEU's tokenizer, such as none or char (default: by the script)")
    add_device(parser)


def evaluation_options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("beams", "length_penalty", "split", "reference", "tokenize", "device")
    return {name: getattr(arguments, name) for name in names}


def add_out(parser: argparse.ArgumentParser) -> None:
    meaning = "write the rows with the answers beside them, as .xlsx, .csv, .tsv, .jsonl or .parquet"
    parser.add_argument("--out", metavar="FILE", help=meaning)
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")


def out_options(arguments: argparse.Namespace, prints_answers: bool = True) -> dict[str, Any]:
    if arguments.out is not None and prints_answers and (arguments.json or getattr(arguments, "n_best", None)):
        raise UserError("--out writes one answer for each row, and prints none. For JSON, leave it out and use >.")
    return {"out": arguments.out, "overwrite": arguments.overwrite}
