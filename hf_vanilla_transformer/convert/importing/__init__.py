"""Other implementations' checkpoints → our model folders."""

from .conversion import convert_checkpoint

__all__ = ["convert_checkpoint"]
