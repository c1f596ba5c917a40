"""Our counterfactual searches against ReLax's and DiCE's: ``python -m benchmarks.search``.

Everyone gets the same network, rows and constraints, on one core. Each measurement is a fresh
process. A cell is one contest on one dataset, cached whole, so a ratio never spans two runs.
"""
