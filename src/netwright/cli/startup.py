"""A quick start for the commands that read pages. For one page, importing takes longer than reading."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing_the_reader() -> Iterator[None]:
    """A program that has loaded NumPy already is calling the command, and its process is left as it is."""
    if "numpy" in sys.modules:
        yield
        return
    # NumPy and OpenCV each start threads for large products, which spin at first. Reading has no such products.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Modules make no garbage, so the collector need not visit them: now, after a fork, or on the way out.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
