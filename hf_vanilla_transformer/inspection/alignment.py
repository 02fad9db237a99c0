"""Word alignments read from cross attention, and their error rate against gold links."""

import logging
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from ..batching import length_batches
from ..data.columns import Columns
from ..data.files import open_file
from ..data.formats.arrow_tables import kind_in_memory
from ..data.formats.cells import as_text
from ..data.formats.tables import open_table
from ..data.inputs import Overlong, read_inputs
from ..data.selection import PAIRS, select_rows
from ..errors import UserError, option
from ..inference.translate import answer_all, open_translator
from ..storage.atomic import new_file, require_new_file
from ..storage.load import AnyModel, columns_for, load
from ..storage.loaded_model import LoadedModel
from . import forward
from .forward import check_index
from .tokens import Sentence

logger = logging.getLogger(__name__)

WINDOW = 512  # Pairs that are sorted by length together, so that little of a batch is padding.
BATCH_PAIRS = 64
BATCH_CELLS = 200_000  # Of one head's maps for a batch. A pass keeps them for every head of every layer.
MAX_TOKENS = 1024  # A side. One such pair takes 600 MB in `base`.
Pair: TypeAlias = tuple[str, str | None]  # With no target, the model writes one.
Link: TypeAlias = tuple[int, int]


@dataclass(frozen=True)
class Alignment:
    """`links` pairs a source word with a target word. Words stand between spaces, and count from 0."""

    source: str
    target: str
    links: list[Link] = field(default_factory=list)
    sure: frozenset[Link] = field(default=frozenset(), repr=False)  # The gold links, if they were given.
    possible: frozenset[Link] = field(default=frozenset(), repr=False)  # These include the sure ones.

    def __str__(self) -> str:
        """The Pharaoh format: `0-0 1-2`."""
        return " ".join(f"{source}-{target}" for source, target in self.links)

    def line(self, with_text: bool) -> str:
        if not (with_text and (self.source or self.target)):
            return str(self)
        return "\t".join([" ".join(self.source.split()), " ".join(self.target.split()), str(self)])


class AlignmentScores(NamedTuple):
    """In percent."""

    aer: float
    precision: float
    recall: float


def alignment_scores(alignments: Iterable[Alignment]) -> AlignmentScores:
    """The error rate, precision and recall against the true links.

    AER = 1 − (|A ∩ S| + |A ∩ P|) / (|A| + |S|), over all links A, sure links S and possible links P."""
    counts = [
        (len(each.links), len(each.sure), len(each.sure & {*each.links}), len(each.possible & {*each.links}))
        for each in alignments
    ]
    found, sure, found_sure, found_possible = map(sum, zip((0, 0, 0, 0), *counts, strict=True))
    if not sure:
        raise UserError(
            f"There are no sure gold links, such as 0-0, to score against. Give them with {option('gold')}."
        )
    aer = 1 - (found_sure + found_possible) / (found + sure)
    return AlignmentScores(100 * aer, 100 * found_possible / max(found, 1), 100 * found_sure / sure)


def best_links(weights: Tensor, source: Sentence, target: Sentence) -> list[Link]:
    """(target tokens, source tokens) → one link for each target word.

    A link scores the share of the target word's attention that it takes, times its share of all the attention that
    the source word gets. The second factor keeps a word that draws everyone's attention from taking every link.
    """
    rows, columns = target.membership(), source.membership()
    between_words = (rows / rows.sum(dim=0).clamp(min=1)).T @ weights[: len(rows), : len(columns)] @ columns
    scores = between_words**2 / between_words.sum(dim=0).clamp(min=1e-12)
    return sorted((int(row.argmax()), word) for word, row in enumerate(scores) if rows[:, word].any())


def align(
    model: AnyModel,
    data: str | os.PathLike | Sequence[str | os.PathLike] | Iterable[tuple[str, str | None]],
    columns: Columns | None = None,
    *,
    translate: bool = False,
    gold: str | os.PathLike | None = None,
    layer: int | None = None,
    head: int | None = None,
    beams: int | None = None,
    out: str | os.PathLike | None = None,
    with_text: bool = False,
    overwrite: bool = False,
    device: str | None = None,
) -> Iterator[Alignment]:
    """Exactly one alignment for each line, row or pair, in order. One that is empty or too long has no links.

    data: one table file, two line-aligned files, or (source, target) pairs, where None asks for a translation.
    translate: `data` is one plain file of sources, to be aligned with the model's own translations.
    gold: a file with a line of links for each pair, `0-0` if sure and `1?2` if possible, for `alignment_scores`.
    layer, head: read only this one. The default is the mean over all.
    out: a file to write before this returns, with the `line(with_text)` of each.
    """
    if translate and gold is not None:
        raise UserError(f"Gold links are for given translations. Leave out {option('translate')}.")
    if out is not None:
        require_new_file(out, overwrite)
    loaded = load(model, "translation", device, allow_export=False)
    columns = columns_for(loaded, columns)
    pairs = _read_pairs(data, columns, translate)
    depth, width = loaded.config.decoder_layers, loaded.config.num_attention_heads
    layers = [*range(depth)] if layer is None else [check_index(layer, depth, "layer")]
    heads = [*range(width)] if head is None else [check_index(head, width, "head")]
    if gold is not None:  # The whole file is checked before any pair is aligned.
        checked = list(pairs)
        pairs, gold_links = iter(checked), _read_gold(gold, checked, columns.encoding)
    windows = enumerate(iter(lambda: list(islice(pairs, WINDOW)), []))
    found: Iterator[Alignment] = chain.from_iterable(
        _align_window(loaded, window, at * WINDOW, columns, layers, heads, beams) for at, window in windows
    )
    if gold is not None:
        found = (replace(each, **links) for each, links in zip(found, gold_links, strict=True))
    if out is None:
        return found
    finished = list(found)
    with new_file(out, overwrite) as path:
        path.write_bytes("".join(each.line(with_text or translate) + "\n" for each in finished).encode())
    return iter(finished)


def _align_window(
    loaded: LoadedModel,
    pairs: list[Pair],
    before: int,
    columns: Columns,
    layers: list[int],
    heads: list[int],
    beams: int | None,
) -> list[Alignment]:
    def read(place: int, text: str | None, *, target: bool) -> Sentence | None:
        try:
            if text and not target:
                return forward.read_source(loaded, text, MAX_TOKENS, columns.languages)
            return forward.read_within(loaded, text, MAX_TOKENS, target=True) if text else None
        except UserError as error:  # The remedy that follows the cause is for `attention_maps`.
            logger.warning("Pair %d gets no links. %s.", before + place + 1, str(error).partition(". ")[0])
            return None

    sources = {place: found for place, (text, _) in enumerate(pairs) if (found := read(place, text, target=False))}
    results = [Alignment(source, target or "") for source, target in pairs]
    if untranslated := [place for place in sources if pairs[place][1] is None]:
        translator = open_translator(loaded, columns.source_language, beams=beams)
        answers = answer_all(translator, [pairs[place][0] for place in untranslated])
        for place, answer in zip(untranslated, answers, strict=True):
            results[place] = Alignment(pairs[place][0], answer.hypotheses[0].text if answer.hypotheses else "")
    targets = {place: found for place in sources if (found := read(place, results[place].target, target=True))}

    places = list(targets)
    cells = [max(len(sources[place].ids), len(targets[place].ids)) ** 2 for place in places]
    for indexes in length_batches(cells, BATCH_CELLS, BATCH_PAIRS):
        batch = [places[index] for index in indexes]
        output = forward.forced_pass(loaded.model, [sources[at] for at in batch], [targets[at] for at in batch])
        means = torch.stack([output.cross_attentions[at][:, heads].float().mean(dim=1) for at in layers]).mean(dim=0)
        for place, weights in zip(batch, forward.stacked([means]), strict=True):
            source, target = sources[place], targets[place]
            results[place] = Alignment(source.text, target.text, best_links(weights, source, target))
    return results


def _read_gold(path: str | os.PathLike, pairs: list[Pair], encoding: str) -> list[dict[str, Any]]:
    """Each pair's `sure` and `possible` links."""
    with open_file(path, encoding) as file:
        lines = list(file.lines())
    if len(lines) < len(pairs) or "".join(lines[len(pairs) :]).strip():
        raise UserError(f"{path} has {len(lines):,} lines for {len(pairs):,} pairs. Give each pair one line of links.")
    gold = []
    for number, ((source, target), line) in enumerate(zip(pairs, lines, strict=False), 1):
        sure, possible = set[Link](), set[Link]()
        for word in line.split():
            if not (found := re.fullmatch(r"(\d+)([-?p])(\d+)", word)):
                raise UserError(
                    f"Line {number} of {path} has {word!r}. Write a sure link as 0-1, a possible one as 0?1."
                )
            link = int(found[1]), int(found[3])
            if link[0] >= len(source.split()) or link[1] >= len((target or "").split()):
                raise UserError(
                    f"Line {number} of {path} has the link {word}, and that pair has no such word. "
                    "Words stand between spaces and count from 0, and the source's comes first."
                )
            (sure if found[2] == "-" else possible).add(link)
        gold.append({"sure": frozenset(sure), "possible": frozenset(sure | possible)})
    return gold


def _read_pairs(data: Any, columns: Columns, translate: bool) -> Iterator[Pair]:
    if kind_in_memory(data):
        return (_sources if translate else _table_rows)(data, columns)
    items = iter([data] if isinstance(data, str | os.PathLike) else data)
    files = list(islice(items, 3))
    if not files or not isinstance(files[0], str | os.PathLike):
        if translate:
            raise UserError(f"{option('translate', True)} is for a file. In memory, give (source, None) pairs.")
        return map(_checked, chain(files, items))
    if translate:
        if len(files) > 1:
            raise UserError(f"{option('translate', True)} takes one file of sentences. Give no second file.")
        return _sources(files[0], columns)
    if len(files) == 2 and all(map(os.path.isfile, files)):  # Files that are out of step are refused before any link.
        deque(_table_rows(files, columns), maxlen=0)
    return _table_rows(files, columns)


def _checked(pair: Any) -> Pair:
    if isinstance(pair, dict) and {"source", "target"} <= pair.keys():
        pair = pair["source"], pair["target"]
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise UserError(f"Expected (source, target) pairs, but found {str(pair)[:60]}. Pair them with zip().")
    return as_text(pair[0]), None if pair[1] is None else as_text(pair[1])


def _sources(file: Any, columns: Columns) -> Iterator[Pair]:
    for line in read_inputs(file, columns, PAIRS):
        if isinstance(line, Overlong):
            logger.warning("Line %d is too long to translate, and gets no links. Split it into sentences.", line.number)
        yield "" if isinstance(line, Overlong) else as_text(line), None


def _table_rows(data: Any, columns: Columns) -> Iterator[Pair]:
    """Training leaves out the rows that it cannot use. Here each of them is an empty pair."""
    with open_table(data, columns, PAIRS.needed(columns)) as table:
        if len(table.header) == 1:
            raise UserError(
                f"{table.name} has one column. Give a file of translations too, or add {option('translate', True)}."
            )
        for number, row in enumerate(select_rows(table, PAIRS, columns), 1):
            if row.is_shifted:
                logger.warning("Row %d has more cells than the table has columns, and gets no links.", number)
            yield ("", "") if row.is_unfit else (str(row.text), row.answer)
