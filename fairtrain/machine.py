"""What this process may use."""

import os


def count_usable_cores() -> int:
    """Within any limit that a scheduler has set."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1
