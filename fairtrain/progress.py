"""The one style of progress bar."""

import sys

from tqdm import tqdm


def create_progress_bar(
    title: str, total: int | None, unit: str, shown: bool, done: int = 0, delay: float = 0
) -> tqdm:
    """In a log file, the bar is redrawn only now and then."""
    pause = 0.1 if sys.stderr.isatty() else 30
    return tqdm(
        desc=title,
        total=total,
        unit=unit,
        initial=done,
        disable=not shown,
        mininterval=pause,
        delay=delay,
        ncols=80,
        leave=False,
    )
