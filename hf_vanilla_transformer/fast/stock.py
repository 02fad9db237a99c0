"""Whether a model runs code of a user's own. This file imports no transformers."""

import torch
from torch import nn

METHODS = frozenset(("forward", "attend", "split_heads", "join_heads", "before", "after", "embed"))
PACKAGES = "hf_vanilla_transformer.", "torch.nn.modules."


def is_stock(module: nn.Module, *classes: type) -> bool:
    """Whether it is exactly of one of these classes, with no hook and no method of its own."""
    own, shared = vars(module), vars(nn.modules.module)  # PyTorch has no public way to list hooks.
    return (
        type(module) in classes
        and not (own.get("_forward_hooks", True) or own.get("_forward_pre_hooks", True))
        and not (shared.get("_global_forward_hooks") or shared.get("_global_forward_pre_hooks"))
        and own.keys().isdisjoint(METHODS)
    )


def suits_threads(model: nn.Module) -> bool:
    """A user's own code may count on one call at a time, and their autocast holds only for their own thread."""
    return (
        next(model.parameters()).is_cpu
        and not torch.is_autocast_enabled("cpu")
        and all(type(each).__module__.startswith(PACKAGES) and is_stock(each, type(each)) for each in model.modules())
    )
