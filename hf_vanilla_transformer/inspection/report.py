"""What a classifier makes of a whole table: each class's typical words and rows."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..data.columns import Columns
from ..data.inputs import Line, TooLong, inputs_of, open_inputs
from ..data.selection import LABELLED, Text, clean_texts, texts_in
from ..errors import UserError
from ..fields import label_names
from ..inference.classify import Prediction, predict_lines
from ..storage.loaded_model import LoadedModel
from . import output
from .attribution import is_quick
from .explanation import Explanation, explanation_of, is_unfamiliar

logger = logging.getLogger(__name__)

WORDS, ROWS, UNFAMILIAR_ROWS = 12, 3, 10  # The most that are shown.
LEAST_RATIO = 2  # How many times as common a typical word is as in the other rows.
# A G-test at p = 0.001. A small table has few such words, so the first five need only p = 0.01.
STRONG_EVIDENCE, LEAST_EVIDENCE, FIRST_WORDS = 10.83, 6.63, 5
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese.
WORD = re.compile(
    rf"([{UNSPACED}]+)|([가-힣]+)|((?:[^\s\x00-/:-@\[-`{{-¿\u2000-\u206f\u3000-\u303f가-힣{UNSPACED}]|\b['’]\b)+)"
)
STEM = "…"


@dataclass(frozen=True)
class TypicalWord:
    word: str  # "지루…" stands for every word that begins so.
    share: float  # Of the class's texts, which have it.
    elsewhere: float  # The same for all other texts.


@dataclass(frozen=True)
class TypicalRow:
    number: int  # As a spreadsheet shows it. A table in memory counts from 1.
    text: str
    probability: float
    explanation: Explanation | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ClassReport:
    label: str
    rows: int  # That the model gives this label.
    words: list[TypicalWord]
    surest: list[TypicalRow]
    least_sure: TypicalRow | None


@dataclass(frozen=True)
class Report:
    """What `explain` returns for a table. As the last line of a notebook's cell it shows the page."""

    name: str
    rows: int  # That have an answer.
    classes: list[ClassReport]  # The largest first.
    unfamiliar: int
    strangest: list[TypicalRow]

    def html(self) -> str:
        return output.render("report.html", report=self)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def save(self, path: str | PathLike, *, overwrite: bool = False) -> Path:
        """Writes `html()` or `to_dict()`, as the name ends in .html or .json."""
        output.check_destination(path, overwrite, output.REPORT_FORMATS)
        return output.save(self, path, overwrite)

    def _repr_html_(self) -> str:
        return output.inline(self.html(), "What is typical of each class?")


@dataclass(frozen=True)
class _Answered:
    number: int
    text: Text
    prediction: Prediction

    @property
    def joined(self) -> str:
        return " ".join(texts_in(self.text))


def report_on(loaded: LoadedModel, data: Any, columns: Columns, label: str | None = None) -> Report:
    """Every row is classified, and only the few that are shown are explained word by word."""
    name = Path(data).name if isinstance(data, str | PathLike) else "The table"
    with open_inputs(data, columns, LABELLED) as table:
        lines = [*inputs_of(table, LABELLED, columns)]
    rows = [*_answered(loaded, lines, table.first_row)]
    if not rows:
        raise UserError(f"{name} has no text to explain. Give a table with a column of texts.")
    distinct = [*{row.joined.casefold(): row for row in reversed(rows)}.values()][::-1]  # Repeats count once.
    everywhere = Counter(term for row in distinct for term in _terms(row.joined))
    sizes, members = Counter(each for row in rows for each in row.prediction.chosen), defaultdict(list)
    for row in distinct:
        for each in row.prediction.chosen:
            members[each].append(row)

    def shown(row: _Answered, label: str) -> TypicalRow:
        text, pair, *_ = *texts_in(row.text), None
        why = explanation_of(loaded, text, pair, label, "gradients") if is_quick(loaded.config) else None
        return TypicalRow(row.number, row.joined, row.prediction.scores[label], why)

    def class_report(label: str) -> ClassReport:
        words = _typical_words([row.joined for row in members[label]], everywhere, len(distinct))
        ranked = sorted(members[label], key=lambda row: -row.prediction.scores[label])
        known = [row for row in ranked if not is_unfamiliar(loaded.config, row.prediction)]
        surest = [*_unlike_each_other(known)]
        least = shown(known[-1], label) if known and known[-1] not in surest else None
        return ClassReport(label, sizes[label], words, [shown(row, label) for row in surest], least)

    labels = sorted(label_names(loaded.config), key=lambda each: -sizes[each]) if label is None else [label]
    classes = [class_report(each) for each in tqdm(labels, unit="class", leave=False, disable=None)]
    is_strange = [is_unfamiliar(loaded.config, row.prediction) for row in rows]
    strange = [row for row in distinct if is_unfamiliar(loaded.config, row.prediction)]
    strange = sorted(strange, key=lambda row: row.prediction.familiarity)[:UNFAMILIAR_ROWS]
    strangest = [TypicalRow(row.number, row.joined, max(row.prediction.scores.values())) for row in strange]
    return Report(name, len(rows), classes, sum(is_strange), strangest)


def _answered(loaded: LoadedModel, lines: Sequence[Line], first: int) -> Iterator[_Answered]:
    answers = tqdm(predict_lines(loaded, lines), total=len(lines), unit="row", leave=False, disable=None)
    for number, (line, answer) in enumerate(zip(lines, answers, strict=True), first):
        if isinstance(answer, TooLong):
            logger.warning("%s It is left out.", answer.message)
        elif answer is not None and isinstance(line, str | tuple):
            yield _Answered(number, clean_texts(line), answer)


def _unlike_each_other(ranked: Sequence[_Answered]) -> Iterator[_Answered]:
    """The first few that share at most half of their terms with an earlier one."""
    chosen: list[set[str]] = []
    for row in ranked:
        terms = _terms(row.joined)
        if all(len(terms & other) <= len(terms | other) / 2 for other in chosen):
            chosen.append(terms)
            yield row
        if len(chosen) == ROWS:
            return


def _terms(text: str) -> set[str]:
    """Its words. Korean ones also count by their beginnings, since endings vary, and unspaced scripts in pairs."""
    terms: set[str] = set()
    for unspaced, korean, word in WORD.findall(text.casefold()):
        terms.update(unspaced[at : at + 2] for at in range(len(unspaced) - 1))
        terms.update(korean[:length] + STEM for length in range(2, len(korean) + 1))
        terms.update(filter(None, [korean, word]))
    return terms


def _typical_words(texts: Sequence[str], everywhere: Counter[str], total: int) -> list[TypicalWord]:
    """The terms that most surely occur more in these texts than in the others, by the log-likelihood ratio G²."""
    inside, outside, ranked = len(texts), total - len(texts), []
    for term, count in Counter(term for text in texts for term in _terms(text)).items():
        others = everywhere[term] - count
        word = TypicalWord(term, count / inside, others / max(1, outside))
        evidence = 2 * (_fit(count, inside) + _fit(others, outside) - _fit(count + others, total))
        if count > 1 and word.share >= LEAST_RATIO * word.elsewhere and evidence >= LEAST_EVIDENCE:
            ranked.append((-evidence, term.endswith(STEM), -len(term), term, word))
    chosen: list[TypicalWord] = []
    for minus_evidence, *_, word in sorted(ranked, key=lambda each: each[:-1]):
        most = WORDS if -minus_evidence >= STRONG_EVIDENCE else FIRST_WORDS
        if len(chosen) < most and not any(_covers(word, other) or _covers(other, word) for other in chosen):
            chosen.append(word)
    return chosen


def _fit(count: int, total: int) -> float:
    """The log-likelihood of `count` among `total`, at their own rate."""
    return sum(part * math.log(part / total) for part in (count, total - count) if part)


def _covers(stem: TypicalWord, other: TypicalWord) -> bool:
    return stem.word.endswith(STEM) and other.word.startswith(stem.word.removesuffix(STEM))
