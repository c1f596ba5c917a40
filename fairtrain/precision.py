"""fairtrain's searches and statistics work in float32, whatever the caller has set up."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def use_default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def use_plain_torch() -> Iterator[None]:
    """With float32 as the default, and with neither autocast nor inference mode."""
    with_gradients = torch.is_grad_enabled()
    with (
        use_default_dtype(torch.float32),
        torch.inference_mode(False),
        torch.set_grad_enabled(with_gradients),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield
