"""Speed, applied from outside. Everything here computes what `paper/` computes, with the same modules and weights.

`docs/performance.md` gives what each trick is worth.
"""
