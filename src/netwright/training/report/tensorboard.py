"""Event files for TensorBoard.

Its own writer has a thread that dies with a traceback on a full disk, so the records are written from here.
"""

import time
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any


class Board:
    """Each start of a run has its own file, which tells readers to forget the steps from `first_step` on."""

    def __init__(self, folder: Path, first_step: int) -> None:
        from tensorboard.compat.proto import event_pb2  # type: ignore[import-untyped]
        from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

        self._path = folder / f"events.out.tfevents.{time.time():.6f}.netwright"
        self._unwritten, self._written = BytesIO(), 0
        self._records, self._event = RecordWriter(self._unwritten), event_pb2.Event
        self._append(file_version="brain.Event:2")
        self._append(step=first_step, session_log={"status": "START"})

    def add(self, name: str, value: float, step: int) -> None:
        self._append(step=step, summary={"value": [{"tag": name, "simple_value": value}]})

    def flush(self) -> None:
        # If this fails, so will the checkpoint that follows, which says why.
        with suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab") as file:
                file.truncate(self._written)
                size = file.write(self._unwritten.getvalue())
            self._written += size
            self._unwritten.seek(0)
            self._unwritten.truncate()

    def _append(self, **fields: Any) -> None:
        self._records.write(self._event(wall_time=time.time(), **fields).SerializeToString())
