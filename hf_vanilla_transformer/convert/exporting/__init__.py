"""Our model folders → other engines."""

from .export import export_model

__all__ = ["export_model"]
