"""The 11 datasets of Kuratomi et al., "Measuring the Burden of (Un)fairness Using Counterfactuals".

A dataset is a recipe, which turns the origin's files into a table, and a YAML in ``conf/dataset``,
which declares that table's columns. Three tables ship ready-made; the others are downloaded.
"""

from fairtrain.data.builtin.catalogue import NAMES, load_config, load_dataset, load_table

__all__ = ["NAMES", "load_config", "load_dataset", "load_table"]
