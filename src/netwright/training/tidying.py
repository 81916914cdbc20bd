"""A run that is refused before its first step leaves nothing behind."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from netwright.diagnostics.findings import NetwrightError
from netwright.training.launch import PeerLost
from netwright.training.run_folder import CACHE, DESCRIPTION, LOCK


@contextmanager
def tidied_on_refusal(run_dir: Path, output: Path) -> Iterator[None]:
    """Removes only folders that were not there before."""
    new = [folder for folder in (run_dir, *run_dir.parents, *output.parents) if not os.path.lexists(folder)]
    try:
        yield
    except PeerLost:
        raise  # a machine without a shared disk has only its cache here, and will need it again
    except NetwrightError:
        # The lock and run.json show whether another run has taken the folder meanwhile.
        with suppress(OSError):
            if run_dir in new and run_dir.is_dir():
                with FileLock(run_dir / LOCK, timeout=0):
                    if not (run_dir / DESCRIPTION).exists():
                        shutil.rmtree(run_dir / CACHE, ignore_errors=True)
                        (run_dir / LOCK).unlink()
        for folder in new:
            with suppress(OSError):
                folder.rmdir()
        raise
