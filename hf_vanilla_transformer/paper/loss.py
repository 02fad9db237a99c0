"""Cross-entropy with label smoothing (§5.4)."""

from torch import Tensor, nn

IGNORED = -100  # A label that counts for nothing, such as padding.


def smoothed_loss(log_probs: Tensor, labels: Tensor, smoothing: float = 0.1) -> Tensor:
    """The sum over the labels of −Σ_k q(k) log p(k), where q(k) = (1 − ε) [k is the label] + ε / K.

    So a share ε of the target is spread evenly over all K tokens. log_probs: (labels, K), labels: (labels,).
    """
    for_the_label = nn.functional.nll_loss(log_probs, labels, ignore_index=IGNORED, reduction="sum")
    if not smoothing:
        return for_the_label
    for_all_tokens = -log_probs.sum(dim=-1).masked_fill(labels == IGNORED, 0).sum()
    return (1 - smoothing) * for_the_label + smoothing / log_probs.shape[-1] * for_all_tokens
