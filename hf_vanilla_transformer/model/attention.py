"""Where these two names were released. They are defined in `paper/`."""

from ..paper.attention import MultiHeadAttention, scaled_dot_product_attention

__all__ = ["MultiHeadAttention", "scaled_dot_product_attention"]
