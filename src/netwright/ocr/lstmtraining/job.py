"""What `lstmtraining` was asked to do, and where that begins: at a checkpoint, an earlier model or a spec."""

import math
import os
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netwright.diagnostics.findings import Finding, NetwrightError, failure, note, warning
from netwright.files.outputs import Outputs
from netwright.formats.tesseract.checkpoint import Counters, stored_rate
from netwright.formats.tesseract.layers import STOCK_RATE
from netwright.formats.tesseract.model import Model, read_model
from netwright.ocr.data.scanning import count_entries, files_of, scan
from netwright.ocr.initial_network import Start, StartingNetwork
from netwright.ocr.lstmtraining.log import last_line
from netwright.ocr.lstmtraining.starter import Saved, adapted, read_starter
from netwright.training import checkpoints, run_folder
from netwright.training.options import RunOptions
from netwright.training.run import Job, TrainingResult, run
from netwright.training.state import Listener

if TYPE_CHECKING:
    from netwright.training.session import Session

_READS_NOTHING = 95.0  # BCER


class DataChanged(Exception):
    """The run in the run folder was on other lines."""


@dataclass(frozen=True)
class Beginning:
    """`rate` is on stock's scale. With `continues`, the run folder holds the run `run`, and knows better than these.

    `start_model` is the model that is fine-tuned, for its dictionary and its characters.
    """

    network: StartingNetwork
    counters: Counters
    rate: float
    findings: tuple[Finding, ...]
    run: str
    continues: bool = False
    start_model: Model | None = None


@dataclass(frozen=True)
class Arguments:
    """The flags of the same names. `options` has netwright's own."""

    traineddata: Path
    model_output: str
    train_listfile: Path
    eval_listfile: Path | None
    net_spec: str | None
    continue_from: Path | None
    old_traineddata: Path | None
    append_index: int | None
    learning_rate: float | None
    reset_learning_rate: bool
    max_iterations: int
    target_error_rate: float
    shows_each_line: bool
    options: RunOptions

    @property
    def checkpoint(self) -> Path:
        return Path(f"{self.model_output}_checkpoint")

    @property
    def lists(self) -> list[Path]:
        return [path for path in (self.train_listfile, self.eval_listfile) if path]

    def last_iteration(self) -> int | None:
        if self.max_iterations < 0:
            return -self.max_iterations * count_entries(self.train_listfile)
        return self.max_iterations or None

    def beginning(self) -> Beginning:
        """As in stock, a checkpoint that is there wins."""
        if self.learning_rate is not None and self.learning_rate <= 0:
            raise failure(None, None, f"--learning_rate is {self.learning_rate:g}", "Give a number above 0.")
        starter = replace(read_starter(self.traineddata), recogniser=None)
        if os.path.lexists(self.checkpoint) and not self.options.restart:
            return self._at_checkpoint(starter)
        if self.continue_from:
            return self._from_model(Saved.read(self.continue_from), starter)
        if self.append_index is not None or not self.net_spec:
            missing = "--net_spec" if self.append_index is None else "--continue_from"
            advice = "Give --net_spec for a new network, --continue_from to fine-tune, or both with --append_index."
            raise failure(None, None, f"{missing} is missing", advice)
        return self._begin(Start.of(starter, self._spec(starter), None), self.learning_rate or STOCK_RATE, [])

    def _at_checkpoint(self, starter: Model) -> Beginning:
        try:
            saved = Saved.read(self.checkpoint)
        except NetwrightError as problem:
            advice = f"Copy the newest {self.model_output}_*.checkpoint over it, or add --restart to begin anew."
            raise NetwrightError(*(replace(finding, advice=advice) for finding in problem.findings)) from None
        advice = "Put back its starter; or rename it, and give it to --continue_from with that as --old_traineddata."
        recogniser, findings = adapted(saved, starter, None, advice)
        unused = [f"--{name}" for name in ("net_spec", "continue_from", "learning_rate") if getattr(self, name)]
        advice = f"It decides in place of {' and '.join(unused)}. " * bool(unused) + "--restart begins anew."
        counters = saved.trainer.counters
        findings.append(note(self.checkpoint, None, f"continuing from iteration {counters.trained:,}", advice))
        start = Start.of(replace(starter, recogniser=recogniser, path=saved.path), None, None)
        beginning = replace(self._begin(start, stored_rate(recogniser), findings, saved), counters=counters)
        if saved.fits(starter.require_alphabet()) and saved.trainer.run == self._run_in_folder():
            return replace(beginning, run=saved.trainer.run, continues=True)
        return beginning

    def _from_model(self, saved: Saved, starter: Model) -> Beginning:
        rate = self.learning_rate or STOCK_RATE
        if self.append_index is not None:
            model = replace(starter, recogniser=saved.recogniser, path=saved.path)
            return self._begin(Start.of(model, self._spec(starter), self.append_index), rate, [])
        old = read_starter(self.old_traineddata) if self.old_traineddata else None
        advice = "Give --old_traineddata the model that this network was taken from."
        recogniser, findings = adapted(saved, starter, old, advice)
        if self.net_spec:
            message = "has a network of its own, so --net_spec has no effect"
            findings.append(warning(saved.path, None, message, "To replace its upper layers, add --append_index."))
        if not self.reset_learning_rate and 0 < stored_rate(recogniser) < math.inf:
            rate = stored_rate(recogniser)
            if self.learning_rate:
                message = f"has a learning rate of {rate:g}, which is used in place of --learning_rate"
                findings.append(note(saved.path, None, message, "As in stock, --reset_learning_rate changes that."))
        model = replace(starter, recogniser=recogniser, path=saved.path)
        beginning = self._begin(Start.of(model, None, None), rate, findings, saved)
        if saved.trainer.counters.trained:  # a checkpoint, of a job that has not ended
            return beginning
        return replace(beginning, start_model=old or read_model(saved.path))

    def _spec(self, starter: Model) -> str | None:
        """tesstrain states the number of unichars for that of the classes, which is nothing to warn its users of."""
        alphabet = starter.require_alphabet()
        return self.net_spec and re.sub(rf"(?<=O1c){len(alphabet.unicharset)}\b", str(alphabet.classes), self.net_spec)

    def _begin(self, start: Start, rate: float, findings: list[Finding], saved: Saved | None = None) -> Beginning:
        network = start.network_for(set(), self.options.seed)
        if saved and saved.trainer.counters.recent and saved.trainer.counters.percentages()[3] > _READS_NOTHING:
            network = replace(network, trained_layers=0)  # it is still on CTC's plateau, and needs a new one's help
        rate = rate if 0 < rate < math.inf else STOCK_RATE
        return Beginning(network, Counters(), rate, (*findings, *network.findings), secrets.token_hex(8))

    def _run_in_folder(self) -> str | None:
        folder = self.options.run_dir
        if not (folder / run_folder.DESCRIPTION).exists() or not checkpoints.checkpoint_paths(folder):
            return None
        return run_folder.read_description(folder)["settings"].get("run")


@dataclass(frozen=True)
class LstmtrainingJob(Job):
    """`log` takes the lines of stock's log."""

    name = "lstmtraining"

    arguments: Arguments
    beginning: Beginning
    log: Callable[[str], None]

    def settings(self) -> dict[str, Any]:
        return {"run": self.beginning.run}

    def check(self) -> list[Finding]:
        arguments = self.arguments
        inputs = [arguments.traineddata, arguments.old_traineddata]
        if arguments.options.restart:  # otherwise the checkpoint is what the run continues from, as in stock
            inputs.append(arguments.continue_from)
        Outputs(self.name).claim([self.output], chain(inputs, files_of(arguments.lists)))
        return list(self.beginning.findings)

    def train(self, session: "Session") -> TrainingResult:
        from netwright.ocr.lstmtraining import trainer

        return trainer.train(self, session)


def train(arguments: Arguments, listener: Listener, log: Callable[[str], None]) -> int:
    """Gives the signal that stopped the run, or 0."""
    beginning = arguments.beginning()
    for path in arguments.lists:
        next(scan(path))
    last, trained = arguments.last_iteration(), beginning.counters.trained
    if last and last <= trained:
        advice = "Raise --max_iterations to train on, or add --restart to begin anew."
        listener(note(arguments.checkpoint, None, f"has already been trained for {trained:,} iterations", advice))
        log(last_line(beginning.counters.percentages()[3]))
        return 0

    def run_from(beginning: Beginning) -> int:
        options = replace(arguments.options, restart=not beginning.continues, overwrite=True)
        job = LstmtrainingJob(arguments, beginning, log, output=arguments.checkpoint, options=options)
        return run(job, listener).signal

    try:
        return run_from(beginning)
    except DataChanged:
        listener(note(None, None, "the lines have changed", "A new run continues from the checkpoint's weights."))
        return run_from(replace(beginning, continues=False))
