"""One module a dataset, whose ``build`` turns the bytes of the origin's files into its table.

A downloaded dataset also has a ``SOURCE``. The shipped ones are built ahead of time, by
``scripts/build_extracts.py``. Every file is verified first, so a recipe can trust its input.
"""
