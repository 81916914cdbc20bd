"""A quick start for the commands that read pages. For one page, importing takes longer than reading."""

import os
import sys
from contextlib import AbstractContextManager

from netwright.lazy import first_import_of


def importing_the_reader() -> AbstractContextManager[None]:
    """A program that has loaded NumPy already is calling the command, and its process is left as it is."""
    if "numpy" not in sys.modules:
        # NumPy and OpenCV each start threads for large products, which spin at first. Reading has no such products.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return first_import_of("numpy")
