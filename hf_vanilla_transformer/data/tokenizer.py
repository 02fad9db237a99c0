"""`train_tokenizer` was released under this module's name."""

from ..text.tokenizer import train_tokenizer

__all__ = ["train_tokenizer"]
