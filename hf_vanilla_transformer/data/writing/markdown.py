"""Pieces of a model card in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def escape(text: object) -> str:
    """One line that Markdown and HTML show literally. An underscore inside a word marks nothing."""
    marks = r"[\\`*\[\]<>|#&$~]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(marks, lambda match: f"&#{ord(match[0])};", " ".join(str(text).split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([escape(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def code_block(code: str, language: str = "python") -> str:
    """A fence longer than any run of backticks inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.strip()}\n{fence}"
