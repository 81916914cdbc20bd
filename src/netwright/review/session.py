"""All that stands behind the page, and what it is told."""

import math
import os
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from netwright.diagnostics.rendering import as_json
from netwright.ocr.data.journal import STATUSES, Journal
from netwright.ocr.text import fold, paragraph_runs_right_to_left
from netwright.pages.cutting import LineCutter, text_of_words
from netwright.pages.line_folder import CACHE_FOLDER
from netwright.review import queue
from netwright.review.folder import ReviewFolder, version_of
from netwright.review.index import Row
from netwright.review.indexer import Indexer
from netwright.review.palette import palette
from netwright.review.runs import FEWEST_LINES, Runs

# Seconds. A page that is reloaded is back soon. A tab in the background may be silent for a minute or more.
_AFTER_LEAVING, _AFTER_SILENCE = 5, 600
_SAMPLE_LINES = 20


class Session:
    """Without a `cutter`, it takes the model that the folder was last opened with, if any."""

    def __init__(
        self, journal: Journal, cutter: LineCutter | None, seed: int, device: str, threads: int | None
    ) -> None:
        self.folder = ReviewFolder(journal, seed)
        self._device, self._threads = device, threads
        remembered = self.folder.index.setting("model")
        if not cutter and remembered and Path(remembered).is_file():
            cutter = LineCutter(remembered, device, threads)
        self._start_model = cutter.files[0].absolute() if cutter else None
        if self._start_model:
            self.folder.index.remember("model", str(self._start_model))
        options = {"seed": seed, "device": device, "threads": threads}
        self.runs = Runs(self.folder, self._start_model, options, self._read_with)
        self.indexer = Indexer(self.folder, cutter, threads)
        self._model = self._start_model
        if trained := self.runs.best_model():
            self._read_with(trained)
        self._deadlines: dict[str, float] = {"": time.monotonic() + _AFTER_SILENCE}
        self._closed = threading.Event()

    def start(self) -> None:
        self.indexer.start()
        threading.Thread(target=self._stop_run_when_alone, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.runs.stop(wait=True)
        self.indexer.stop()
        with self.folder.lock:
            self.folder.index.close()

    def hear_from(self, tab: str, is_leaving: bool = False) -> None:
        now = time.monotonic()
        others = {name: deadline for name, deadline in self._deadlines.items() if name and deadline > now}
        self._deadlines = others | {tab: now + (_AFTER_LEAVING if is_leaving else _AFTER_SILENCE)}

    def status(self) -> dict[str, Any]:
        folder, run = self.folder, self.runs.state
        with folder.lock:
            counts = {status: folder.index.counts[status] for status in STATUSES}
            sample = folder.index.by_draw("unchecked", False, _SAMPLE_LINES)
            sample = sample or folder.index.by_draw("checked", False, _SAMPLE_LINES)
            characters = palette(folder.coverage.characters, "".join(map(_proposal, sample)))
        return {
            "folder": folder.path.resolve().name,
            "model": self._model and self._model.name,
            "counts": counts,
            "has_transcriptions": any(row.status == "unchecked" and row.transcription for row in sample),
            "fewest_lines": FEWEST_LINES,
            "activity": asdict(self.indexer.activity),
            "generation": self.indexer.generation,
            "findings": [self._shown(as_json(finding)) for finding in self.indexer.findings],
            "palette": characters,
            "run": run and run | {"findings": list(map(self._shown, run["findings"]))},
        }

    def described(self, row: Row) -> dict[str, Any]:
        """`text` is what the file holds, and `proposal` what the user begins with."""
        entry = self.folder.journal.lines.get(row.name, {})
        is_open = row.status in ("unchecked", "skipped")
        suggestion = entry.get("suggestion") if is_open and not row.text else None
        proposal = suggestion or _proposal(row)
        reading = text_of_words(row.words) if row.words else None
        return {
            "id": row.id,
            "name": row.image,
            "version": version_of(row),
            "status": row.status,
            "text": row.text,
            "proposal": proposal,
            "is_suggestion": bool(suggestion),
            "reading": reading if is_open and reading != fold(proposal) else None,
            "unsure": [word for word, confidence in row.words or () if confidence < queue.UNSURE_BELOW],
            "is_test": row.is_test,
            "is_read": row.words is not None,
            "right_to_left": paragraph_runs_right_to_left(proposal) if proposal else None,
            "place": self._place(entry),
        }

    def _shown(self, finding: dict[str, Any]) -> dict[str, Any]:
        """With paths from the folder on, and without the long list of places."""
        folder = self.folder.path.absolute()
        shown = {name: finding[name] for name in ("severity", "path", "position", "message", "advice")}
        if finding["path"] and not Path(finding["path"]).is_absolute():
            shown["path"] = finding["path"].removeprefix(f"{self.folder.path}{os.sep}")
        for prefix in (folder / CACHE_FOLDER / "..", folder):
            for name in ("path", "message"):
                shown[name] = shown[name] and shown[name].replace(f"{prefix}{os.sep}", "")
        return shown

    def _place(self, entry: dict[str, Any]) -> dict[str, Any] | None:
        if not (page := self.folder.journal.pages.get(entry.get("page", ""))):
            return None
        return {"file": page["file"], "number": page["number"], "size": page["size"], "box": entry["box"]}

    def _read_with(self, model: Path) -> None:
        self.indexer.read_with(LineCutter(model, self._device, self._threads))
        self._model = model

    def _stop_run_when_alone(self) -> None:
        while not self._closed.wait(1):
            if time.monotonic() > max(self._deadlines.values(), default=math.inf):
                self.runs.stop()


def _proposal(row: Row) -> str:
    is_settled = row.status in ("edited", "checked", "aligned")
    text = row.text if is_settled else row.transcription or text_of_words(row.words or []) or row.text
    return " ".join((text or "").splitlines())
