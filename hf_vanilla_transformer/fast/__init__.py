"""Speed, applied from outside. Everything here computes what `paper/` computes, with the same modules and weights.

`docs/performance.md` gives what each trick is worth.
"""

import transformers  # noqa: F401  (Its import registers parts of this folder, so it must come before any of them.)
