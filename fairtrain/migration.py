"""What earlier formats of saved models and run directories need, to be read as the present one."""

from typing import Any

FORMAT_VERSION = 3
# What format 1 had, and did not record.
FORMAT_1_SETTINGS = {"cost": "range", "cost_weights": [], "monotone": False, "network": None}
# The fields of format 2's PenaltyConfig that still mean the same.
FORMAT_2_PENALTY_FIELDS = ("searched_rows", "softness", "hide_unclear", "reversal_weight")


def migrate_model_header(header: dict[str, Any], version: int) -> dict[str, Any]:
    """A format 1 model's columns lack the later fields too, whose defaults change nothing."""
    settings, arguments = header["settings"], header.get("arguments") or {}
    if version < 2:
        header["cost"] = {"name": "range", "weights": {}}
        settings |= FORMAT_1_SETTINGS
    if version < 3:
        if arguments:  # they list only what differs from the defaults of their time
            arguments.setdefault("cost", "percentile")
        for values in (settings, arguments):
            if penalty := values.get("penalty"):
                values["penalty"] = {
                    k: v for k, v in penalty.items() if k in FORMAT_2_PENALTY_FIELDS
                }
    return header


def migrate_run_config(config: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 2:
        config = config | FORMAT_1_SETTINGS
    return config | {"n_folds": 1, "frontier": False} if version < 3 else config
