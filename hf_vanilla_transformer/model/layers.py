"""The paper's layers, with what transformers adds: gradient checkpointing, and its other activations."""

from functools import partial

from transformers.activations import ACT2FN, get_activation
from transformers.modeling_layers import GradientCheckpointingLayer

from ..paper.layers import ACTIVATIONS, DecoderLayer, EncoderLayer, FeedForward

__all__ = ["CheckpointedDecoderLayer", "CheckpointedEncoderLayer", "DecoderLayer", "EncoderLayer", "FeedForward"]

ACTIVATIONS.update({name: partial(get_activation, name) for name in ACT2FN if name not in ACTIVATIONS})


class CheckpointedEncoderLayer(GradientCheckpointingLayer, EncoderLayer):
    """After `gradient_checkpointing_enable()`, it runs again in the backward pass instead of keeping its states."""


class CheckpointedDecoderLayer(GradientCheckpointingLayer, DecoderLayer):
    """Likewise for the decoder."""
