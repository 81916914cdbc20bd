"""The Train button: each press trains the start model on the lines that are checked by then, in a child process."""

import hashlib
import itertools
import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import NetwrightError, counted, error, failure
from netwright.diagnostics.rendering import as_json
from netwright.files.atomic import write_bytes
from netwright.files.reading import file_hash
from netwright.ocr.data.journal import Entry
from netwright.ocr.data.validate import UNTRAINED
from netwright.pages.line_folder import CACHE_FOLDER
from netwright.review.folder import ReviewFolder
from netwright.review.index import Row
from netwright.review.queue import MOST_TEST_LINES

FEWEST_LINES = 10
_FEWEST_TEST_LINES = 3
_MODEL_NAME = re.compile(r"model-[0-9]+\.traineddata")
_FIGURES = ("cer", "start_cer", "cer_interval")


class Runs:
    """`state` is what the page shows of the newest run. Its "phase" is running, stopping, stopped, failed or finished.

    Every run begins with the start model, so no test line has ever been trained on.
    """

    def __init__(
        self, folder: ReviewFolder, start_model: Path | None, options: dict[str, Any], use: Callable[[Path], None]
    ) -> None:
        self._folder, self._start_model, self._options, self._use = folder, start_model, options, use
        self._start_hash = file_hash(start_model)[:16] if start_model else None
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._follower: threading.Thread | None = None
        newest = next(reversed(self._entries()), None)
        self.state: dict[str, Any] | None = newest and _state(newest, "finished" if "cer" in newest else "stopped")

    def best_model(self) -> Path | None:
        """The newest that came from the start model and reads no worse than it."""
        for entry in reversed(self._entries()):
            path = self._folder.path / entry["run"]
            if entry.get("from") == self._start_hash and _has_gained(entry) and path.is_file():
                return path
        return None

    def model_file(self, name: str) -> Path | None:
        return self._folder.file(name) if any(entry["run"] == name for entry in self._entries()) else None

    def start(self) -> None:
        with self._lock:
            if self._follower and self._follower.is_alive():
                return
            training, test = self._split()
            lines = ascii([(row.name, row.stamp, row.text) for row in (*training, *test)])
            data = hashlib.sha256(f"{lines} {len(test)} {self._options['seed']}".encode()).hexdigest()[:16]
            entry: Entry = {"run": self._name(data), "from": self._start_hash, "data": data}
            entry |= {"lines": len(training), "test_lines": len(test)}
            arguments = self._options | {
                "data": self._listed(training, "train.list"),
                "eval_data": self._listed(test, "test.list") if test else [],
                "output": os.fspath(self._folder.path.absolute() / entry["run"]),
                "from_model": self._start_model and os.fspath(self._start_model.absolute()),
            }
            with self._folder.lock:
                self._folder.journal.add([entry])
            # -P keeps the working directory, which may hold anybody's files, off the module path.
            command = [sys.executable, "-P", "-m", "netwright.review.trainer", json.dumps(arguments)]
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
            self.state = _state(entry, "running")
            self._follower = threading.Thread(target=self._follow, args=(self._child, entry), daemon=True)
            self._follower.start()

    def stop(self, wait: bool = False) -> None:
        with self._lock:
            if self._child and self._child.stdin and self.state and self.state["phase"] == "running":
                self.state = self.state | {"phase": "stopping"}
                self._child.stdin.close()
        if wait and self._follower:
            self._follower.join()

    def _entries(self) -> list[Entry]:
        with self._folder.lock:
            return [entry for name, entry in self._folder.journal.runs.items() if _MODEL_NAME.fullmatch(name)]

    def _split(self) -> tuple[list[Row], list[Row]]:
        rows = sorted(self._folder.rows("checked", "aligned"), key=lambda row: row.draw)
        if len(rows) < FEWEST_LINES:
            message = f"only {counted(len(rows), 'line')} checked so far"
            raise failure(None, None, message, f"Check at least {FEWEST_LINES}. About 50 make a good start.")
        tests = min(sum(row.is_test for row in rows), MOST_TEST_LINES, len(rows) // 3)
        if tests < _FEWEST_TEST_LINES:
            tests = 0  # Training then holds out some lines by itself.
        return rows[tests:], rows[:tests]

    def _name(self, data: str) -> str:
        """That of a run on the same lines, which then continues. No file that is there is ever replaced."""
        for entry in self._entries():
            if (entry.get("data"), entry.get("from")) == (data, self._start_hash) and "cer" not in entry:
                return entry["run"]
        for number in itertools.count(1):
            name = f"model-{number}.traineddata"
            paths = self._folder.path / name, self._folder.path / f"{name}.run"
            if name not in self._folder.journal.runs and not any(map(os.path.lexists, paths)):
                break
        return name

    def _listed(self, rows: Sequence[Row], name: str) -> str:
        path = self._folder.path.absolute() / CACHE_FOLDER / name
        write_bytes(path, b"".join(os.fsencode(Path("..", row.image)) + b"\n" for row in rows))
        return os.fspath(path)

    def _follow(self, child: "subprocess.Popen[bytes]", entry: Entry) -> None:
        assert child.stdout is not None
        last: dict[str, Any] = {}
        with child:
            for line in child.stdout:
                if line.startswith(b"{"):
                    last = json.loads(line)
                    self._update(last)
            child.wait()
        try:
            ending = self._ending(entry, last, child.returncode)
        except NetwrightError as problem:
            ending = {"phase": "failed", "findings": list(map(as_json, problem.findings))}
        with self._lock:
            self.state = (self.state or {}) | ending

    def _update(self, event: dict[str, Any]) -> None:
        with self._lock:
            assert self.state is not None
            if "progress" in event:
                shown = {name: event["progress"][name] for name in ("samples", "seconds", "fraction", "score")}
                self.state = self.state | {"progress": shown}
            elif "finding" in event and _is_worth_showing(event["finding"]):
                self.state = self.state | {"findings": [*self.state["findings"][-4:], event["finding"]]}

    def _ending(self, entry: Entry, last: dict[str, Any], status: int) -> dict[str, Any]:
        if "finished" in last:
            figures = {name: last["finished"].get(name) for name in _FIGURES}
            with self._folder.lock:
                self._folder.journal.add([{"run": entry["run"], **figures}])
            if _has_gained(figures):
                self._use(self._folder.path / entry["run"])
            return {"phase": "finished", "is_in_use": _has_gained(figures), **figures}
        if "failed" in last:
            return {"phase": "failed", "findings": last["failed"]}
        if "stopped" in last or (self.state and self.state["phase"] == "stopping"):
            return {"phase": "stopped"}
        advice = "The terminal may say why. Train again to continue from the last checkpoint."
        died = error(None, None, f"training ended with status {status}", advice)
        return {"phase": "failed", "findings": [as_json(died)]}


def _is_worth_showing(finding: dict[str, Any]) -> bool:
    """With a few dozen lines, some test line nearly always has a character that the others lack."""
    return finding["severity"] != "note" and finding["advice"] != UNTRAINED.advice


def _has_gained(figures: Entry) -> bool:
    cer, before = figures.get("cer"), figures.get("start_cer")
    return cer is not None and (before is None or cer <= before)


def _state(entry: Entry, phase: str) -> dict[str, Any]:
    shown = {name: entry.get(name) for name in ("lines", "test_lines", *_FIGURES)}
    return shown | {"model": entry["run"], "phase": phase, "is_in_use": _has_gained(entry), "findings": []}
