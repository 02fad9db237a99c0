"""Where these two names were released."""

from .inference.loading import load
from .tasks.loaded_model import LoadedModel

__all__ = ["LoadedModel", "load"]
