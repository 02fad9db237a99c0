"""The paper's model as transformers classes.

A saved folder carries this code, and the parts of `paper/` and `text/` that it imports, joined into one file. So it may
use only public interfaces of torch and transformers, no two files may define the same name, and a relative import may
not rename.
"""

import transformers  # noqa: F401  (Its import registers our classes, so it must come before any of their modules.)
