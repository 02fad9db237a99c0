"""Loading a model, and getting its answers."""

import lazy_loader

# On first use, because a CTranslate2 export translates without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
