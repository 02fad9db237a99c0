"""The classes in a classifier's training data, and the mistakes that their sizes reveal."""

import logging
import math
import re
from collections import Counter
from itertools import accumulate

from rapidfuzz import fuzz

from ..data.examples import Examples
from ..data.splits import Split, label_sets
from ..errors import UserError, first_few, option
from ..fields import label_names
from ..model.configuration import VanillaTransformerConfig
from .progress import log

logger = logging.getLogger(__name__)

MOST_CLASSES = 10_000  # The confusion matrix grows with their square.
MOST_GRADES = 9  # As of stars or of agreement. People mean so few numbers as classes.
LOPSIDED = 3  # The largest class, over the smallest.
STRAY_SHARE, STRAY_ROWS, MISSPELT = 0.01, 30, 80  # The last is RapidFuzz's similarity, up to 100.


class Classes:
    def __init__(self, training: Split) -> None:
        self.examples, self.sizes = training.examples, training.class_sizes()
        self.file_sizes = Counter(label for labels in label_sets(self.examples) for label in labels)
        # In natural order, so that a label "10" comes after "9".
        self.names = sorted(self.sizes, key=lambda name: (re.sub("[0-9]+", lambda n: n[0].zfill(20), name), name))
        self.strays = self._strays()

    @property
    def are_lopsided(self) -> bool:
        sizes = [size for name, size in self.sizes.items() if name not in self.strays]
        return not self.examples.multi_label and max(sizes) >= LOPSIDED * min(sizes)

    def shares(self, with_strays: bool) -> list[float]:
        """Of the training rows. Without `with_strays`, a stray label counts as the largest class."""
        hidden = {} if with_strays else dict.fromkeys(self.strays, max(self.sizes.values()))
        return [hidden.get(name, self.sizes[name]) / self.sizes.total() for name in self.names]

    def write_to(self, config: VanillaTransformerConfig) -> None:
        config.id2label = dict(enumerate(self.names))
        config.label2id = {name: index for index, name in enumerate(self.names)}
        is_multi_label, config.text_pairs = self.examples.multi_label, self.examples.has_pairs
        config.problem_type = "multi_label_classification" if is_multi_label else "single_label_classification"

    def describe(self) -> str:
        shown = [f"{' '.join(label.split())[:40]} {count:,}" for label, count in self.sizes.most_common()]
        shown = shown if len(shown) <= 20 else [*shown[:15], "…", *shown[-5:]]
        return f"Training rows in each of the {len(self.names):,} classes: {', '.join(shown)}."

    def check(self, balances: bool) -> None:
        """Warns of labels that are probably mistakes."""
        if balances and self.examples.multi_label:
            raise UserError(f"{option('balance')} is for a classifier with one label a text. Leave it out.")
        if self.strays:
            rows = enumerate(label_sets(self.examples))
            found = [
                f"{self.examples.place(row)} ({each!r})" for row, own in rows for each in own if each in self.strays
            ]
            logger.warning(
                f"{self.examples.name} has labels so rare that they may be mistakes: {first_few(found, 30)}. "
                f"They stay classes of their own. Correct the cells, or merge them with {option('label_map')}."
            )
        if self._are_a_scale():
            logger.warning(
                f"The labels of {self.examples.name} are {len(self.names)} different numbers, such as "
                f"{', '.join(self.names[:3])}, and each becomes a class. If they are a numeric scale, the model will "
                f"not know their order: merge them into a few classes with {option('label_map')}."
            )

    def _strays(self) -> set[str]:
        """The rarest labels, up to a hundredth of the rows, if they are too rare to learn or look misspelt."""
        sizes = self.file_sizes
        usual = sum(size * size for size in sizes.values()) / sizes.total()  # The size of the average row's class.
        rarest = sorted((name for name in sizes if sizes[name] <= usual / 10), key=lambda name: (sizes[name], name))
        totals = dict(zip(rarest, accumulate(map(sizes.__getitem__, rarest)), strict=True))
        common = sizes.keys() - rarest
        return {
            name
            for name in rarest
            if totals[name] <= math.ceil(STRAY_SHARE * sizes.total())
            and (sizes[name] <= STRAY_ROWS or any(fuzz.ratio(name, other) >= MISSPELT for other in common))
        }

    def _are_a_scale(self) -> bool:
        names = self.names
        if self.examples.multi_label or not all(re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)%?", name) for name in names):
            return False
        return len(names) > MOST_GRADES or (len(names) > 2 and any(re.search(r"[.,]\d*[1-9]", name) for name in names))


def log_changes(last_round: VanillaTransformerConfig, examples: Examples) -> None:
    """Says what a second round has kept of the first, and which classes have come and gone."""
    kept = [
        name
        for side, names in examples.column_names.items()
        if names == (last_round.column_names or {}).get(side)
        for name in names
    ]
    if kept:
        log(f"Columns, as in the last round: {first_few(map(repr, kept), 20)}.")
    old = set(label_names(last_round))
    now = {label for labels in label_sets(examples.respelt(old)) for label in labels}
    for change, names in {"New": now - old, "Gone": old - now}.items():
        if names:
            log(f"{change} since the last round: {first_few(map(repr, sorted(names)), 20)}.")


def require_classes(examples: Examples) -> None:
    """Refuses a column that cannot hold the labels, such as one of texts or of ids."""
    names = {label for labels in label_sets(examples) for label in labels}
    count, rows, texts = len(names), len(examples.table), len(examples.folded_inputs().unique())
    check, found = f"Check {option('label_column')}", f"{examples.name} has {count:,} different labels in {rows:,} rows"
    if count < 2:
        found = f"only one class, {names.pop()!r}" if names else "no labels"
        raise UserError(f"{examples.name} has {found}, and a classifier needs two. {check} and {option('where')}.")
    if not examples.multi_label and count >= max(2 * texts, rows / 10, 5):
        raise UserError(
            f"{found}, and only {texts:,} different texts. The columns seem swapped. "
            f"{check} and {option('text_columns')}."
        )
    if not examples.multi_label and count >= max(0.9 * rows, 20):
        raise UserError(f"{found}, so nearly every row would be a class of its own. {check}.")
    if count > MOST_CLASSES:
        raise UserError(f"{found}, and the limit is {MOST_CLASSES:,}. {check}, or merge with {option('label_map')}.")
