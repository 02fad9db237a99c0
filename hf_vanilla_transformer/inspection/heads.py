"""Which heads matter? The change in the loss when each is switched off (Michel, Levy and Neubig, 2019)."""

import logging
import math
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from ..data.batches import fitted_ids, label_tensor
from ..data.columns import Columns
from ..data.examples import Data, Examples, read_examples
from ..data.splits import Split, input_hashes
from ..errors import UserError, option
from ..fields import is_multi_label, label_names, token_limit
from ..inference.classify import logits_of
from ..model.decoding import log_probabilities
from ..model.pipeline import for_targets
from ..storage.load import AnyModel, columns_for, load
from ..storage.loaded_model import LoadedModel
from ..storage.seen_rows import SeenRows
from . import output
from .figures import Figure, heads_figure
from .forward import CAPTIONS, all_heads, switched_off

logger = logging.getLogger(__name__)

FORMATS = ("png", "svg", "json")
MASK_NAMES = {"encoder": "head_mask", "decoder": "decoder_head_mask", "cross": "cross_attn_head_mask"}
# Runs the model and returns each row's loss; and how many tokens or labels each of those is summed over.
Losses = tuple[Callable[[], Tensor], Tensor]


@dataclass(frozen=True)
class HeadEffect:
    kind: str  # "encoder", "decoder" or "cross".
    layer: int
    head: int
    change: float  # In the loss, with only this head off.
    margin: float | None  # Half of its 95% interval over the rows. One row has none.


@dataclass(frozen=True)
class HeadEffects:
    """What `heads` returns. As the last line of a notebook's cell it shows the figure."""

    loss: float  # With every head on: the cross-entropy of a token or a label, with no smoothing.
    rows: int
    heads: list[HeadEffect]  # The most important first.

    def masks(self, off: int) -> dict[str, Tensor]:
        """Keywords for `forward` and `generate()` that switch off this many of the least important heads."""
        if not 0 <= off <= len(self.heads):
            raise UserError(f"Cannot switch off {off} heads. Give a number from 0 to {len(self.heads)}.")
        grids = self._grids([1] * (len(self.heads) - off) + [0] * off)
        return {MASK_NAMES[kind]: grid for kind, grid in grids.items()}

    def figure(self) -> Figure:
        grids = self._grids([each.change for each in self.heads])
        title = f"Change in the loss, from {self.loss:.3f}, with one head off"
        return heads_figure(title, {CAPTIONS[kind][0]: grid for kind, grid in grids.items()})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> Path:
        """Writes `figure()` or `to_dict()`, as the name ends in .png or .svg, or .json."""
        output.check_destination(path, overwrite, FORMATS)
        return output.save(self, path, overwrite)

    def _repr_png_(self) -> bytes:
        return self.figure().to_bytes("png")

    def _grids(self, values: list[Any]) -> dict[str, Tensor]:
        """A value for each of `heads` → (layers, heads) for each kind."""
        cells = sorted(zip(((each.layer, each.head, each.kind) for each in self.heads), values, strict=True))
        width = 1 + max(each.head for each in self.heads)
        rows = {kind: [value for (*_, own), value in cells if own == kind] for kind in MASK_NAMES}
        return {kind: torch.tensor(row).float().view(-1, width) for kind, row in rows.items() if row}


def heads(
    model: AnyModel,
    data: Data,
    columns: Columns | None = None,
    *,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> HeadEffects:
    """How much the loss on `data` rises with each head switched off. `out` gets the figure."""
    if out is not None:
        output.check_destination(out, overwrite, FORMATS)
    loaded = load(model, device=device, allow_export=False)
    loaded = load(loaded, loaded.task, allow_export=False)  # With a task, an encoder that has no head is refused.
    examples = read_examples(loaded.task, data, columns := columns_for(loaded, columns))
    logger.info("%s", examples.summary())
    rows = _unseen(loaded, examples.respelt(label_names(loaded.config)))
    if loaded.task == "translation":
        losses, sizes = _translator_losses(loaded, rows, columns)
    else:
        losses, sizes = _classifier_losses(loaded, rows)

    baseline, effects = losses(), []
    for kind, layer, head in tqdm(all_heads(loaded), unit="head", leave=False, disable=None):
        with switched_off(loaded, [(kind, layer, head)]):
            rises = losses() - baseline
        change = float(rises.sum() / sizes.sum())
        # The standard error of a ratio of two sums: it is rows that were sampled, not tokens.
        error = (rises - change * sizes).std() * math.sqrt(len(sizes)) / sizes.sum() if len(sizes) > 1 else None
        effects.append(HeadEffect(kind, layer, head, change, None if error is None else 1.96 * float(error)))
    found = HeadEffects(float(baseline.sum() / sizes.sum()), len(sizes), sorted(effects, key=lambda each: -each.change))
    if out is not None:
        found.save(out, overwrite=overwrite)
    return found


def _unseen(loaded: LoadedModel, examples: Examples) -> Split:
    """On rows that it has learnt by heart, a model may need other heads than on new ones."""
    seen = SeenRows.read(loaded.model.name_or_path, examples) or SeenRows()
    rows = np.flatnonzero(~np.isin(input_hashes(examples), seen.trained))
    if not len(rows):
        raise UserError(f"The model was trained on every row of {examples.name}. Give rows that it has not seen.")
    if left_out := len(examples.table) - len(rows):
        logger.warning("Rows left out because the model was trained on them: %d.", left_out)
    return Split(examples, rows)


def _translator_losses(loaded: LoadedModel, rows: Split, columns: Columns) -> Losses:
    limit, (source_texts, target_texts) = token_limit(loaded.config), zip(*rows.pairs(), strict=True)
    tagged = loaded.tagged(source_texts, columns.languages)
    sources, cut_sources = fitted_ids(loaded.tokenizer, tagged, limit)
    targets, cut_targets = fitted_ids(for_targets(loaded.target_tokenizer), list(target_texts), limit, "text_target")
    if shortened := int((cut_sources | cut_targets).sum()):
        logger.warning("Rows shortened to the model's %d tokens: %d.", limit, shortened)

    def losses() -> Tensor:
        return -torch.tensor(log_probabilities([loaded.model], sources, targets), dtype=torch.float64)

    return losses, torch.tensor([len(target) for target in targets])


def _classifier_losses(loaded: LoadedModel, rows: Split) -> Losses:
    names, multi_label = label_names(loaded.config), is_multi_label(loaded.config)
    if rows.examples.multi_label and not multi_label:
        raise UserError(f"This model gives one label a text. Leave out {option('label_separator')}.")
    known = [
        (text, labels) for text, labels in zip(rows.inputs(), rows.label_sets(), strict=True) if {*labels} <= {*names}
    ]
    if not known:
        raise UserError(f"No row has one of the model's labels. Rename them with {option('label_map')}.")
    if unknown := len(rows.rows) - len(known):
        logger.warning("Rows left out for a label that the model does not have: %d.", unknown)
    texts, truth = [text for text, _ in known], label_tensor([labels for _, labels in known], names, multi_label)

    def losses() -> Tensor:
        logits = logits_of(loaded, texts)[0].double()
        if multi_label:
            return nn.functional.binary_cross_entropy_with_logits(logits, truth.double(), reduction="none").sum(dim=1)
        return nn.functional.cross_entropy(logits, truth, reduction="none")

    return losses, torch.full((len(texts),), len(names) if multi_label else 1)
