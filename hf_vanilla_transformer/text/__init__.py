"""A text on its way into a model and out of it. Nothing here imports torch, or knows any one language."""
