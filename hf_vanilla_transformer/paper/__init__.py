"""The Transformer of "Attention Is All You Need" (Vaswani et al., 2017), in stock PyTorch modules.

Start at `transformer.py`, which is Figure 1. `docs/paper.md` gives the file for each section.
"""
