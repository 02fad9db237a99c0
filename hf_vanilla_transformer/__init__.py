"""The Transformer of "Attention Is All You Need" as a native Hugging Face model.

Importing the package registers it with the Auto classes and with `pipeline()`.
"""

import lazy_loader
import wrapt

# The public names are in `__init__.pyi`. They load on first use, so the model does not wait for pandas or matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Registering imports torch, which takes seconds. So it happens when transformers is imported, or now if it has been.
wrapt.register_post_import_hook(f"{__name__}.registration:register", "transformers")
