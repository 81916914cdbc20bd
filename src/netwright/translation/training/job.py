"""`netwright nmt train`: what was asked for, and what can be checked of it before anything is prepared."""

import hashlib
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, failure, has_errors
from netwright.diagnostics.flags import flag
from netwright.files.outputs import Outputs
from netwright.formats.nmt import names
from netwright.formats.nmt.blobs import MAX_LAYERS
from netwright.formats.nmt.record import LANGUAGE, Steps
from netwright.formats.nmt.text import read_lines, tokens_of
from netwright.formats.nmt.vocabulary import MAX_WORDS, SPECIALS
from netwright.training.options import RunOptions, refuse_options, run_dir_beside
from netwright.training.run import Job, TrainingResult, run
from netwright.training.state import Listener
from netwright.translation.bleu import require_scorer
from netwright.translation.compatibility import paired
from netwright.translation.load import LoadedModel, load_model
from netwright.translation.preparation import require_preparers
from netwright.translation.search import MAX_LENGTH

if TYPE_CHECKING:
    from netwright.training.session import Session

MAX_UNITS = 4096
_LINES_PREVIEWED = 50_000
_RANGES = {
    "units": (1, MAX_UNITS),
    "layers": (1, MAX_LAYERS),
    "vocabulary_size": (len(SPECIALS) + 1, MAX_WORDS),
    "min_count": (1, 1_000_000),
    "bpe": (0, MAX_WORDS),
    "max_length": (1, MAX_LENGTH),
    "batch_tokens": (1, 10_000_000),
    "dropout": (0, 0.9),
    "label_smoothing": (0, 0.9),
}
_FIXED_BY_A_MODEL = ("units", "layers", "vocabulary_size", "min_count", "bpe", "tokenise", "lowercase", "prepared")


def train(
    source: Pathish,
    target: Pathish,
    valid_source: Pathish | None = None,
    valid_target: Pathish | None = None,
    output: Pathish | None = None,
    *,
    from_model: Pathish | None = None,
    trust_vocabulary: bool = False,
    listener: Listener | None = None,
    **keywords: Any,
) -> TrainingResult:
    """Trains a model into the folder `output`, or continues its run.

    Without validation files, some pairs are held out. `keywords` are the fields of `Recipe` and of `RunOptions`.
    """
    if output is None:
        raise TypeError("train() needs `output`, the model's folder")
    if (valid_source is None) != (valid_target is None):
        message = "--valid-source and --valid-target belong together, but only one is given"
        raise failure(None, None, message, "Give both, or neither to hold out some of the training pairs.")
    recipe = Recipe(**{field.name: keywords.pop(field.name) for field in fields(Recipe) if field.name in keywords})
    job = TranslationJob(
        options=RunOptions.of(keywords, run_dir_beside(Path(output))),
        output=Path(output),
        training=(Path(source), Path(target)),
        validation=None if valid_source is None or valid_target is None else (Path(valid_source), Path(valid_target)),
        start=None if from_model is None else load_model(from_model, recipe.generation, trust_vocabulary),
        recipe=recipe,
    )
    return run(job, listener)


@dataclass(frozen=True)
class Recipe:
    """The options of this job alone. None leaves the choice to it."""

    generation: names.Generation | None = None
    units: int | None = None
    layers: int | None = None
    vocabulary_size: int | None = None
    min_count: int | None = None
    bpe: int | None = None
    tokenise: str | None = None
    lowercase: bool = False
    prepared: bool = False
    max_length: int | None = None
    batch_tokens: int | None = None
    dropout: float | None = None
    label_smoothing: float | None = None

    def __post_init__(self) -> None:
        wrong = [
            (name, f"a number from {low} to {high:,}")
            for name, (low, high) in _RANGES.items()
            if (value := getattr(self, name)) is not None and not low <= value <= high
        ]
        if self.generation not in (None, *names.GENERATIONS):
            wrong.append(("generation", "v4 or v6"))
        codes = self._codes
        if self.tokenise is not None and not (len(codes) == 2 and all(map(LANGUAGE.fullmatch, codes))):
            wrong.append(("tokenise", "the codes of the two languages, such as de,en"))
        refuse_options(self, wrong)
        if self.prepared and self.tokenise:
            raise failure(None, None, "--prepared and --tokenise exclude each other", "Give only one of them.")

    @property
    def steps(self) -> Steps:
        return Steps((self._codes[0], self._codes[1]) if self.tokenise else None, self.lowercase, bool(self.bpe))

    @property
    def _codes(self) -> list[str]:
        return (self.tokenise or "").lower().replace(" ", "").split(",")


@dataclass(frozen=True)
class TranslationJob(Job):
    """`training` and `validation` are each a source and a target file."""

    name = "nmt train"

    training: tuple[Path, Path]
    validation: tuple[Path, Path] | None
    start: LoadedModel | None
    recipe: Recipe

    @property
    def model_file(self) -> Path:
        return self.output / names.RECORD

    @property
    def steps(self) -> Steps:
        """Those that were asked for. Raw text gets more."""
        return self.start.steps if self.start else self.recipe.steps

    @property
    def generation(self) -> names.Generation:
        return self.recipe.generation or (self.start.generation if self.start else "v6")

    def settings(self) -> dict[str, Any]:
        start = hashlib.sha256(repr(self.start.folder.hashes()).encode()).hexdigest()[:12] if self.start else None
        shared = {"seed": self.options.seed, "learning_rate": self.options.learning_rate}
        recipe = vars(self.recipe) | {"prepared": self.recipe.prepared or None}  # as in a run that does not record it
        return {"from": start and f"the model {start}", **recipe, **shared}

    def check(self) -> list[Finding]:
        require_scorer()
        require_preparers(self.steps)
        texts = [*self.training, *(self.validation or ())]
        for path in texts:
            if not path.exists() or path.is_dir():
                raise failure(path, None, "is a folder" if path.is_dir() else "does not exist", "Name a text file.")
        for paths in filter(None, (self.training, self.validation)):
            _preview(paths)
        if self.output.exists() and not self.output.is_dir():
            raise failure(self.output, None, "is a file, but a model is a folder", "Choose another --output.")
        inputs = [*texts, *(names.files_of(self.start.folder.path) if self.start else ())]
        Outputs(self.name).claim(names.files_of(self.output), inputs)
        if not self.start:
            return []
        if fixed := [flag(name) for name in _FIXED_BY_A_MODEL if getattr(self.recipe, name)]:
            message = f"has its own sizes, vocabularies and preparation, so {', '.join(fixed)} cannot be given"
            raise failure(self.start.folder.path, None, message, "Leave out either that or --from.")
        return list(self.start.findings)

    def train(self, session: "Session") -> TrainingResult:
        from netwright.translation.training import trainer

        return trainer.train(self, session)


def _preview(paths: tuple[Path, Path]) -> None:
    """Refuses what the files' first lines show, without the wait for PyTorch. A pipe cannot be read twice."""
    heads = (islice(read_lines(path), _LINES_PREVIEWED) for path in paths if path.is_file())
    lengths = [np.array([len(tokens_of(line)) for line in head]) for head in heads]
    are_whole = len(lengths) == 2 and max(map(len, lengths)) < _LINES_PREVIEWED
    if are_whole and has_errors(findings := paired(paths, lengths)[1]):
        raise NetwrightError(*findings)
