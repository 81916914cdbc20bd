"""`netwright ocr train`: what was asked for, and the checks on it that need neither the data nor torch."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netwright.diagnostics.findings import Finding, Pathish, failure, warning
from netwright.files.outputs import Outputs, refuse_inputs
from netwright.files.reading import as_paths
from netwright.formats.tesseract.model import model_files, read_model
from netwright.formats.tesseract.tessdata import find_model
from netwright.ocr.conversion import ending_findings
from netwright.ocr.data.scanning import files_of, scan
from netwright.ocr.dictionary import read_wordlist
from netwright.ocr.initial_network import Start
from netwright.ocr.training.corpus import Corpus
from netwright.training import run_folder
from netwright.training.options import RunOptions
from netwright.training.run import Job, TrainingResult, run
from netwright.training.state import Listener

if TYPE_CHECKING:
    from netwright.training.session import Session

MAX_BATCH_SIZE = 4096
BEST_MODEL = "best.traineddata"
SCRATCH_RATE, FINE_TUNING_RATE = 0.007, 0.004
RISKY_RATE = 0.05
TEXT_FONTS = "text_fonts"  # in run.json: the machine's fonts that the run chose, whatever is installed later


def train(
    data: Pathish | Sequence[Pathish],
    output: Pathish,
    *,
    eval_data: Pathish | Sequence[Pathish] = (),
    text: Pathish | Sequence[Pathish] = (),
    fonts: Pathish | Sequence[Pathish] = (),
    spec: str | None = None,
    from_model: Pathish | None = None,
    forget: bool = False,
    append_index: int | None = None,
    wordlist: Pathish | None = None,
    batch_size: int | None = None,
    augment: bool = True,
    listener: Listener | None = None,
    **run_options: Any,
) -> TrainingResult:
    """Trains a model, or continues its run. `run_options` are the fields of `RunOptions`."""
    job = OcrJob(
        options=RunOptions.of(run_options, Path(f"{Path(output)}.run")),
        output=Path(output),
        data=as_paths(data),
        held_out=as_paths(eval_data),
        texts=as_paths(text),
        fonts=as_paths(fonts),
        forget=forget,
        spec=spec,
        from_model=None if from_model is None else find_model(from_model),
        append_index=append_index,
        wordlist=None if wordlist is None else Path(wordlist),
        batch_size=batch_size,
        augment=augment,
    )
    return run(job, listener)


@dataclass(frozen=True)
class OcrJob(Job):
    name = "ocr train"

    data: list[Path]
    held_out: list[Path]
    texts: list[Path]
    fonts: list[Path]
    forget: bool
    spec: str | None
    from_model: Path | None
    append_index: int | None
    wordlist: Path | None
    batch_size: int | None
    augment: bool

    @cached_property
    def start(self) -> Start:
        return Start.of(read_model(self.from_model) if self.from_model else None, self.spec, self.append_index)

    @cached_property
    def corpus(self) -> Corpus | None:
        if not self.texts:
            return None
        fonts, folder = self.fonts, self.options.run_dir
        if not (fonts or self.options.restart) and (folder / run_folder.DESCRIPTION).exists():
            fonts = as_paths(run_folder.read_description(folder)["resolved"].get(TEXT_FONTS, ()))
        return Corpus.read(self.texts, fonts)

    def __getstate__(self) -> dict[str, Any]:
        """Each process opens the fonts for itself."""
        return {name: value for name, value in vars(self).items() if name != "corpus"}

    def words(self) -> list[str] | None:
        return read_wordlist(self.wordlist) if self.wordlist else None

    def settings(self) -> dict[str, Any]:
        model = self.start.model
        return {
            "spec": self.spec and " ".join(self.spec.split()),
            "from": model and f"a model with checksum {hashlib.sha256(model.to_bytes()).hexdigest()[:16]}",
            "forget": self.forget or None,
            "text": self.corpus and self.corpus.fingerprint,
            "append_index": self.append_index,
            "batch_size": self.batch_size,
            "augment": self.augment,
            "seed": self.options.seed,
            "learning_rate": self.options.learning_rate,
        }

    def check(self) -> list[Finding]:
        if not (self.data or self.texts):
            advice = "Name a folder, a list or a file of lines; or give --text to render lines from."
            raise failure(None, None, "there is no training data", advice)
        if self.fonts and not self.texts:
            raise failure(None, None, "--font has no text to render", "Add --text, or leave it out.")
        if self.forget and not self.from_model:
            raise failure(None, None, "--forget has no model to forget", "Add --from, or leave it out.")
        if self.batch_size is not None and not 1 <= self.batch_size <= MAX_BATCH_SIZE:
            raise failure(None, None, f"--batch-size is {self.batch_size}", f"Give 1 to {MAX_BATCH_SIZE}.")
        self.start.network_for(set(), self.options.seed)
        for path in (*self.data, *self.held_out):
            next(scan(path))
        self.words()
        refuse_inputs([self.options.run_dir / BEST_MODEL], [self.from_model])
        Outputs(self.name).claim(model_files(self.output), self._inputs())
        return [*ending_findings(self.output), *(self.corpus.findings if self.corpus else ())]

    def train(self, session: "Session") -> TrainingResult:
        from netwright.ocr.training import trainer

        return trainer.train(self, session)

    def _inputs(self) -> Iterator[Path | None]:
        yield self.wordlist
        yield from self.texts
        yield from (Path(font.path) for font in self.corpus.fonts) if self.corpus else ()
        yield from model_files(self.from_model) if self.from_model else ()
        yield from files_of([*self.data, *self.held_out])


def rate_findings(rate: float | None) -> list[Finding]:
    if rate is None or rate <= RISKY_RATE:
        return []
    advice = f"Training is likely to diverge. The default is {SCRATCH_RATE:g}, or {FINE_TUNING_RATE:g} with --from."
    return [warning(None, None, f"a learning rate of {rate:g} is very high", advice)]
