"""Training losses.

Each is a sum divided by the number of labels. Under gradient accumulation or several processes,
Trainer passes that number for the whole batch as `num_items_in_batch`; a mean of means would weight
short batches too much.
"""

from torch import Tensor, nn
from torch.nn import functional

from ..paper.loss import IGNORED, smoothed_loss
from .checks import check_ids, is_free_to_read

ItemCount = Tensor | int | None


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float, item_count: ItemCount, among: str | None) -> Tensor:
    """logits: (..., classes), labels: (...). `among` names the classes, for an error; None checks nothing."""
    labels = labels.flatten().long()
    counted = labels != IGNORED
    if among:
        check_ids(labels * counted, logits.shape[-1], "labels", among)
    log_probs = logits.flatten(0, -2).float().log_softmax(dim=-1)
    return per_item(smoothed_loss(log_probs, labels, smoothing), counted, item_count)


def projected_cross_entropy(
    states: Tensor, projection: nn.Linear, labels: Tensor, smoothing: float, item_count: ItemCount
) -> Tensor:
    """The loss of the decoder's states, for a caller that has no use for the logits."""
    among = "the vocabulary" if is_free_to_read(labels) else None
    return cross_entropy(projection(states), labels, smoothing, item_count, among)


def binary_cross_entropy(logits: Tensor, labels: Tensor, smoothing: float, item_count: ItemCount) -> Tensor:
    """An independent yes or no for each label. logits and labels: (batch, labels)."""
    targets = _shaped_like(logits, labels) * (1 - smoothing) + smoothing / 2
    counted = labels.reshape_as(logits) != IGNORED
    losses = functional.binary_cross_entropy_with_logits(logits.float(), targets, reduction="none")
    return per_item((losses * counted).sum(), counted, item_count)


def squared_error(predictions: Tensor, labels: Tensor, item_count: ItemCount) -> Tensor:
    """predictions: (batch, outputs). labels: the same, or (batch,) for one output."""
    targets = _shaped_like(predictions, labels)
    # -100 is a value like any other here, though Trainer leaves it out of the count that it passes.
    total = functional.mse_loss(predictions.float(), targets, reduction="sum")
    return per_item(total, targets.new_ones(targets.shape), item_count)


def _shaped_like(logits: Tensor, labels: Tensor) -> Tensor:
    if labels.numel() != logits.numel():
        raise ValueError(f"labels has shape {tuple(labels.shape)}, but this task needs {tuple(logits.shape)}.")
    return labels.reshape_as(logits).float()


def per_item(total: Tensor, counted: Tensor, item_count: ItemCount) -> Tensor:
    count = counted.sum() if item_count is None else item_count
    return total / (count.to(total.device).clamp(min=1) if isinstance(count, Tensor) else max(count, 1))
