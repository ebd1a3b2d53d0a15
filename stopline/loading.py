"""A quicker start for each process."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """What is imported stays for good, so searching it for garbage only slows the start, and the exit."""
    gc.disable()
    try:
        _load_structlog()
        yield
    finally:
        gc.freeze()
        gc.enable()


def _load_structlog() -> None:
    """Without rich, which only the demo needs. structlog would load it for tracebacks that it is never asked for."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            import structlog  # noqa: F401
        finally:
            del sys.modules["rich"]
