"""The DATA argument and the COLUMNS flags."""

import argparse

from ..data.columns import Columns
from ..errors import UserError

DATA_HELP = "a table, a TMX file, an archive, or two line-aligned text files (source, then target)"


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help=DATA_HELP)


def add_columns(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("columns", "C is a header name, a dotted name or a number from 1.").add_argument
    add("--source-column", metavar="C", help="the text to translate (default: source)")
    add("--target-column", metavar="C", help="its translation (default: target)")
    add("--text-column", metavar="C", action="append", help="the text to classify; repeat to join (default: text)")
    add("--pair-column", metavar="C", help="a second text, for a task on two")
    add("--label-column", metavar="C", help="its class (default: label)")
    add("--where", metavar="C=VALUE", action="append", type=_condition, help="use only such rows; repeatable")
    add("--label-separator", metavar="S", help="split each label cell at S, for multi-label data")
    add("--label-map", metavar="FILE.json", help='rename or merge labels: {"old": "new"}')
    add("--no-header", action="store_true", help="the first row is data")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first that has the columns)")
    add("--delimiter", metavar="CHAR", help="between cells; tab for a tab, none for one text a line (default: found)")
    add("--quoting", choices=["csv", "none"], help="whether quotation marks enclose cells (default: found)")
    add("--encoding", metavar="NAME", default="utf-8", help="of text files, such as cp949 (default: utf-8)")
    add("--languages", nargs=2, metavar=("SOURCE", "TARGET"), help="codes such as de en; they choose a corpus's sides")


def columns_from(arguments: argparse.Namespace) -> Columns:
    where: dict[str, str] = {}
    for column, value in arguments.where or ():
        if where.setdefault(column, value) != value:
            raise UserError(f"--where gives {column} two values, and a row must match every --where. Keep one.")
    return Columns(
        source_column=arguments.source_column,
        target_column=arguments.target_column,
        text_columns=arguments.text_column or (),
        pair_column=arguments.pair_column,
        label_column=arguments.label_column,
        where=where,
        label_separator=arguments.label_separator,
        label_map=arguments.label_map,
        header=not arguments.no_header,
        encoding=arguments.encoding,
        languages=arguments.languages,
        sheet=arguments.sheet,
        delimiter=arguments.delimiter,
        quoting=arguments.quoting,
    )


def _condition(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not (column and equals):
        raise argparse.ArgumentTypeError(f"expected COLUMN=VALUE, not {text!r}")
    return column, value
