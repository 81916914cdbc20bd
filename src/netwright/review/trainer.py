"""The child process that trains: `python -m netwright.review.trainer ARGUMENTS`, with `ocr.train`'s as JSON.

It prints one JSON object on a line for each event. When its stdin closes, it writes a checkpoint and ends. So it can be
stopped on any system, and it does not outlive a server that was killed.
"""

import json
import os
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from netwright.diagnostics.findings import Finding, NetwrightError
from netwright.diagnostics.rendering import as_json
from netwright.ocr.training.job import train
from netwright.training.state import Progress

_NICENESS = 5  # The page must stay quick while all cores train.


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # until training takes it over
    threading.Thread(target=_stop_with_stdin, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    try:
        result = train(**json.loads(sys.argv[1]), listener=_listen)
    except NetwrightError as problem:
        _send({"failed": [as_json(finding) for finding in problem.findings if finding.severity == "error"]})
    else:
        _send({"stopped": True} if result.signal else {"finished": dict(result.figures)})


def _stop_with_stdin() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    signal.raise_signal(signal.SIGTERM)


def _listen(event: Finding | Progress) -> None:
    _send({"progress": asdict(event)} if isinstance(event, Progress) else {"finding": as_json(event)})


def _send(event: dict[str, Any]) -> None:
    with suppress(OSError):  # The checkpoint is written even if nobody listens any more.
        os.write(sys.stdout.fileno(), json.dumps(event).encode() + b"\n")


if __name__ == "__main__":
    main()
