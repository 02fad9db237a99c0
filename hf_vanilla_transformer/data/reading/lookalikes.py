"""Files that read without an error as lines or as a table, and are something else."""

import re
from collections import Counter
from collections.abc import Sequence

from ...errors import UserError
from .header import Wanted, names_all

SAMPLE_LINES = 50
TIME_CODES = re.compile(r"\s*[\d:]+:\d\d[.,]\d+(?: *--> *|,)[\d:]+:\d\d[.,]\d+|Dialogue: *\d+,\d+:\d\d:|\[Script Info]")
FASTTEXT_LINE = re.compile(r"__label__[^\s,;|]+ ")
CELL_BORDER = re.compile(r"[,;|](?! |$)(?<!\d.(?=\d))")  # In prose a space follows, or digits stand on both sides.


def refuse_other_formats(name: str, top: Sequence[str]) -> None:
    lines = [line for line in top if line.strip()]
    if any(map(TIME_CODES.match, lines[:10])):
        raise UserError(
            f"{name} holds subtitles, with time codes between its texts, and two languages' cues seldom match. "
            "Align them first, as OPUS has done for OpenSubtitles, and give the texts alone, one to a line."
        )
    refuse_fasttext(name, top)


def refuse_fasttext(name: str, top: Sequence[str]) -> None:
    if (lines := [line for line in top if line.strip()]) and all(map(FASTTEXT_LINE.match, lines)):
        raise UserError(
            f"{name} is in fastText's format, with __label__ at the start of each line, which is not read. "
            "Save it as a table with the columns text and label."
        )


def looks_like_table(top: Sequence[str], wanted: Wanted = ()) -> bool:
    """Whether these first lines have cells: as many tabs in nearly each, or a header with the `wanted` names."""
    lines = [line.strip() for line in top if line.strip()]
    headers = (re.split(r"[\t,;|]", line.replace('"', "")) for line in lines[:10] if ", " not in line)  # Below a title.
    if any(len(cells) > 1 and names_all(cells, wanted) for cells in headers):
        return True
    tabs = Counter(line.count("\t") for line in lines if "\t" in line)
    return len(lines) > 1 and max(tabs.values(), default=0) >= 0.8 * len(lines)


def are_both_tables(first: Sequence[str], second: Sequence[str]) -> bool:
    """Lists of numbers or letters, such as 3,1,2, are a task of their own. So commas count only among words."""

    def has_cells(top: Sequence[str]) -> bool:
        lines = [line for line in top if line.strip()]
        shares_header = top[0] == first[0] == second[0] and bool(re.search(r"[^\W\d]{2}", top[0]))
        has_words = shares_header or 2 * sum(" " in line for line in lines) > len(lines)
        return looks_like_table(lines) or (len(lines) > 1 and has_words and all(map(CELL_BORDER.search, lines)))

    return has_cells(first) and has_cells(second)
