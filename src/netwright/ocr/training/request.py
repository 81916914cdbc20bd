"""What the user asked of `ocr train`, and the checks on it that need neither the data nor torch."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import Finding, failure, warning
from netwright.files.atomic import require_writable
from netwright.formats.tesseract.model import read_model
from netwright.ocr.conversion import ending_findings
from netwright.ocr.data.scanning import scan
from netwright.ocr.dictionary import read_wordlist
from netwright.ocr.initial_network import Start
from netwright.training.options import RunOptions

MAX_BATCH_SIZE = 4096
SCRATCH_RATE, FINE_TUNING_RATE = 0.007, 0.005
RISKY_RATE = 0.05


@dataclass(frozen=True)
class Request:
    data: list[Path]
    held_out: list[Path]
    output: Path
    spec: str | None
    from_model: Path | None
    append_index: int | None
    wordlist: Path | None
    batch_size: int | None
    augment: bool
    options: RunOptions

    def start(self) -> Start:
        return Start.of(read_model(self.from_model) if self.from_model else None, self.spec, self.append_index)

    def words(self) -> list[str] | None:
        return read_wordlist(self.wordlist) if self.wordlist else None

    def settings(self, start: Start) -> dict[str, Any]:
        """What must stay the same for a run to continue. A model counts by its content, not by its path."""
        model = start.model and f"a model with checksum {hashlib.sha256(start.model.to_bytes()).hexdigest()[:16]}"
        return {
            "spec": self.spec and " ".join(self.spec.split()),
            "from": model,
            "append_index": self.append_index,
            "batch_size": self.batch_size,
            "augment": self.augment,
            "seed": self.options.seed,
            "learning_rate": self.options.learning_rate,
        }

    def check(self) -> list[Finding]:
        """Raises for what can be seen at once, before a run folder is made."""
        if not self.data:
            raise failure(None, None, "there is no training data", "Name a folder, a list or a file of lines.")
        if self.batch_size is not None and not 1 <= self.batch_size <= MAX_BATCH_SIZE:
            raise failure(None, None, f"--batch-size is {self.batch_size}", f"Give 1 to {MAX_BATCH_SIZE}.")
        if self.from_model and self.from_model.resolve() == self.output.resolve():
            advice = "Give the new model another name; a run needs its start to continue."
            raise failure(self.output, None, "is both the model to start from and the output", advice)
        self.start().network_for(set(), self.options.seed)
        for path in (*self.data, *self.held_out):
            next(scan(path))
        self.words()
        require_writable(self.output)
        return ending_findings(self.output)


def rate_findings(rate: float | None) -> list[Finding]:
    if rate is None or rate <= RISKY_RATE:
        return []
    advice = f"Training is likely to diverge. The default is {SCRATCH_RATE:g}, or {FINE_TUNING_RATE:g} with --from."
    return [warning(None, None, f"a learning rate of {rate:g} is very high", advice)]
