"""Muon (Jordan et al., 2024): a layer's matrix moves along its momentum with every singular value set to about 1.

A gradient is dominated by a few directions, and this gives the others their turn. `torch.optim.Muon` works in bf16
alone, which is slow on most laptops, and on one matrix at a time.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS, NEWTON_SCHULZ_COEFFICIENTS = 5, (3.4445, -4.7750, 2.0315)
ADAM_STEP_SIZE = 0.2  # The usual root mean square of Adam's step. At that size one rate suits both (Liu et al., 2025).


def orthogonalised(matrices: Tensor) -> Tensor:
    """Nearly UVᵀ for each USVᵀ in (matrices, rows, columns), by Newton–Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT  # The same, through smaller products.
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    x = matrices / matrices.norm(2, (1, 2), keepdim=True).clamp_min(1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon:
    """Takes the layers' matrices off an optimiser's hands. Embeddings, biases and norms stay with it."""

    def __init__(self, layers: nn.Module, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for module in layers.modules():
            if isinstance(module, nn.Linear):
                self.by_shape[module.weight.shape].append(module.weight)

    def attach(self, optimizer: torch.optim.Optimizer) -> None:
        optimizer.register_step_pre_hook(self._step)

    @torch.no_grad()
    def _step(self, optimizer: torch.optim.Optimizer, *args: Any) -> None:
        rate, decay = (optimizer.param_groups[0][name] for name in ("lr", "weight_decay"))
        for shape, weights in self.by_shape.items():
            directions = torch.stack([_nesterov(weight, optimizer.state[weight]) for weight in weights])
            for weight, step in zip(weights, orthogonalised(directions.to(self.dtype)), strict=True):
                weight.mul_(1 - rate * decay).sub_(step, alpha=rate * ADAM_STEP_SIZE * max(shape) ** 0.5)
                weight.grad = None  # So the optimiser passes it by.


def _nesterov(weight: Tensor, state: dict[str, Tensor]) -> Tensor:
    """The momentum is kept in the optimiser's state, which checkpoints hold."""
    assert weight.grad is not None
    if not state:
        state["momentum"] = torch.zeros_like(weight)
    return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
