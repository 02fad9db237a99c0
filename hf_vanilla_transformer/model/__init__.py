"""The models as transformers classes.

A saved folder carries this code, and the part of `text/` that it imports, joined into one file. So it may import only
what comes with transformers, no two files may define the same name, and a relative import may not rename.
"""
