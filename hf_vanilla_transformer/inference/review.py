"""A partly labelled table beside a classifier's answers: each row's final label, and which rows deserve a look."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from ..data.columns import Columns
from ..data.inputs import labels_of
from ..data.selection import LABELLED, Text, clean_texts
from ..data.splits import text_hashes
from ..errors import first_few, option
from ..fields import is_fitted, is_multi_label, label_names, threshold_of
from ..storage.answer_tables import AnswerTable, Several, answer_cells, as_string
from ..storage.seen_rows import SeenRows
from .prediction import Prediction

if TYPE_CHECKING:
    from ..storage.loaded_model import LoadedModel

logger = logging.getLogger(__name__)

COLUMNS = ("prediction", "probability", "final_label", "review")
MARKS = CHECK_LABEL, LABEL_NEXT, UNFAMILIAR = "check label", "label next", "unfamiliar"
LEAST_FAMILIARITY = 0.2
SUSPICIOUS_ODDS = 3.0  # Against the user's label.
MOST_NEXT, NEXT_SHARE = 40, 0.2  # Of the rows with no label.
COUNTED_CLASSES = 200


@dataclass
class Row:
    index: int
    labels: list[str] | None  # The user's.
    prediction: Prediction
    text_hash: int
    is_learnt: bool = False
    is_checked: bool = False  # It has a label, and a prediction that does not come from learning that label.


class Review:
    """Like its `AnswerTable`, it is made before the model's work, and finds any fault then."""

    def __init__(
        self, loaded: "LoadedModel", data: Any, columns: Columns, out: str | os.PathLike, overwrite: bool
    ) -> None:
        self.loaded, self.config, self.notes = loaded, loaded.config, list[str]()
        self.table = AnswerTable(out, overwrite, LABELLED, data, columns, names=COLUMNS)
        self.labels = labels_of(self.table.source(), columns, label_names(self.config), is_multi_label(self.config))
        if places := self.table.earlier_places():
            if typed := self._first_typed_row(places):
                self.notes.append(
                    f"Row {typed:,} may have an edit in the columns of an earlier round, so they are kept beside the "
                    "new ones. Only labels in your own label column count."
                )
            else:
                self.table.write_over(places)

    def _first_typed_row(self, places: Sequence[int]) -> int | None:
        """An earlier round's columns are written over, unless that would lose something that the user typed there."""
        for number, (cells, labels) in enumerate(zip(self.table.rows, self.labels, strict=True), self.table.first_row):
            prediction, _, final, mark = (as_string(cells[place]) for place in places)
            label = ",".join(labels or ())
            is_accepted = mark == CHECK_LABEL and final == prediction != label
            is_corrected = mark == CHECK_LABEL and label in (prediction, "")  # Then `final` is the old label.
            is_edited = final not in (prediction, label, "") and not is_corrected
            if (is_accepted or is_edited or mark not in ("", *MARKS)) and mark != self.table.header[places[-1]]:
                return number
        return None

    def write(self, answers: Iterable[Any]) -> list[Any]:
        """Takes the model's answer for each line of the table, and returns the answers that the file gets."""
        answers = list(answers)
        rows = self._rows(answers)
        marks = dict.fromkeys(self._unfamiliar(rows), UNFAMILIAR)
        rest = [row for row in rows if row.index not in marks]
        marks |= dict.fromkeys(self._suspicious(rest), CHECK_LABEL) | dict.fromkeys(self._most_useful(rest), LABEL_NEXT)

        finals = list(self.labels)
        for row in rows:
            answers[row.index] = row.prediction
            finals[row.index] = [*row.prediction.chosen] if row.labels is None else row.labels
        as_cell = Several if is_multi_label(self.config) else ",".join
        cells = [
            [*(answer_cells(answer) or [None, None]), None if final is None else as_cell(final), marks.get(index)]
            for index, (answer, final) in enumerate(zip(answers, finals, strict=True))
        ]
        self.table.write_cells(cells)
        self.notes += [*self._describe(Counter(marks.values())), describe_counts(self.config, finals)]
        for note in self.notes:
            logger.info("%s", note)
        return answers

    def _rows(self, answers: Sequence[Any]) -> list[Row]:
        """Those that have an answer. A labelled row that the model learnt gets its fold's prediction instead."""
        indexes = [index for index, answer in enumerate(answers) if isinstance(answer, Prediction)]
        hashes = text_hashes([clean_texts(cast(Text, self.table.lines[index])) for index in indexes])
        seen = SeenRows.read(self.loaded.model.name_or_path)
        places = {} if seen is None else {text_hash: place for place, text_hash in enumerate(seen.trained.tolist())}
        held_out, names = None if seen is None else seen.held_out, {*label_names(self.config)}
        rows, unchecked, unknown = [], 0, Counter[str]()
        for index, text_hash in zip(indexes, hashes.tolist(), strict=True):
            rows.append(row := Row(index, self.labels[index], answers[index], text_hash, text_hash in places))
            if row.labels is None:
                continue
            if row.is_learnt and held_out is not None:
                probabilities = held_out[places[text_hash]].tolist()
                row.prediction = Prediction.of(self.config, probabilities, row.prediction.familiarity)
            unknown.update(label for label in row.labels if label not in names)
            unchecked += (is_in_sample := row.is_learnt and held_out is None)
            row.is_checked = not is_in_sample and names.issuperset(row.labels)

        if unchecked:
            self.notes.append(
                f"Labelled rows that are not checked: {unchecked:,}. The model learnt them, so its agreement proves "
                "nothing. The default classifier, on a frozen encoder, can check the rows that it learnt."
            )
        if seen is None and any(row.is_checked for row in rows):
            self.notes.append("This model does not record its training rows. On any of them, agreement proves nothing.")
        if unknown:
            self.notes.append(
                f"Labels that are new to the model, and not checked: {first_few(map(repr, unknown))}. "
                f"Train again to add them, or give the {option('label_map')} that it was trained with."
            )
        return rows

    def _unfamiliar(self, rows: Sequence[Row]) -> list[int]:
        if is_multi_label(self.config) and not is_fitted(self.config):  # Low there only means that no label applies.
            return []
        return [row.index for row in rows if row.prediction.familiarity < LEAST_FAMILIARITY and not row.is_learnt]

    def _suspicious(self, rows: Sequence[Row]) -> list[int]:
        return [row.index for row in rows if row.is_checked and self._odds_against(row) > SUSPICIOUS_ODDS]

    def _odds_against(self, row: Row) -> float:
        """How much likelier the user's label is as a slip from another class than as the truth, slips being even."""
        scores, labels = row.prediction.scores, row.labels or []
        if is_multi_label(self.config):
            ratios = {name: _odds(score) / _odds(threshold_of(self.config)) for name, score in scores.items()}
            return max(1 / ratio if name in labels else ratio for name, ratio in ratios.items())
        return 1 / _odds(sum(scores[label] for label in labels)) / (len(scores) - 1)

    def _most_useful(self, rows: Sequence[Row]) -> list[int]:
        """The texts nearest to a boundary between classes (margin sampling), each once."""
        labelled = {row.text_hash for row in rows if row.labels is not None}
        firsts = {row.text_hash: row for row in reversed(rows) if row.text_hash not in labelled and self._is_known(row)}
        ranked = sorted(firsts.values(), key=self._margin)
        return [row.index for row in ranked[: min(MOST_NEXT, int(NEXT_SHARE * len(ranked)))]]

    def _is_known(self, row: Row) -> bool:
        """A strange text gets even probabilities. That is no sign of a boundary."""
        return row.prediction.familiarity >= 0.5 or not is_fitted(self.config)

    def _margin(self, row: Row) -> float:
        scores = sorted(row.prediction.scores.values())
        if is_multi_label(self.config):
            return min(abs(score - threshold_of(self.config)) for score in scores)
        return scores[-1] - scores[-2]

    def _describe(self, marks: Counter[str]) -> list[str]:
        own, (*_, final, review) = sum(labels is not None for labels in self.labels), self.table.names
        counts = ", ".join(f"{marks[mark]:,} {mark}" for mark in MARKS if marks[mark])
        source = f"Your own label stands in {final} wherever there is one: {own:,} of {len(self.labels):,} rows."
        return [source] * bool(own) + [f"Marked in {review}: {counts}."] * bool(counts)


def _odds(probability: float) -> float:
    return (probability + 1e-9) / (1 - probability + 1e-6)


def describe_counts(config: Any, answers: Iterable[Sequence[str] | None]) -> str:
    """How many rows each class has, the largest first. `None` is a row with no answer."""
    counts = Counter(dict.fromkeys(label_names(config), 0))
    counts.update(label for labels in answers if labels is not None for label in labels or ["(no label)"])
    return f"Rows of each class: {first_few((f'{name} {n:,}' for name, n in counts.most_common()), COUNTED_CLASSES)}."
