"""A trained model: its network, its decision rule, and its files."""
