"""Where a data folder's labels come from: alignments through a transition model, or pdf ids."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Pathish, failure
from netwright.formats.kaldi.labels import read_alignment
from netwright.formats.kaldi.tables import Shelf, archive
from netwright.formats.kaldi.transitions import Transitions, read_transitions
from netwright.speech.kinds import ALIGNMENTS, PDFS, TRANSITION_MODEL

_TREE = "tree"
Labels = NDArray[np.int32]


@dataclass(frozen=True)
class Targets:
    """With `transitions`, the files hold transition ids."""

    files: tuple[Path, ...]
    transitions: Transitions | None

    @classmethod
    def find(cls, folder: Path, transition_model: Pathish | None) -> "Targets":
        alignments = tuple(sorted(folder.glob(ALIGNMENTS)))
        model = transition_model or (folder / TRANSITION_MODEL if os.path.lexists(folder / TRANSITION_MODEL) else None)
        if alignments and model:
            return cls(alignments, read_transitions(model))
        if os.path.lexists(folder / PDFS):
            return cls((folder / PDFS,), None)
        if alignments:
            advice = f"Give --transition-model, the {TRANSITION_MODEL} that they were made with."
            raise failure(folder, None, f"has alignments, but no {TRANSITION_MODEL} to turn them into pdf ids", advice)
        raise failure(folder, None, f"has neither {ALIGNMENTS} nor {PDFS}", "Name their folder with --ali or --cv-ali.")

    def model_files(self) -> dict[str, Path]:
        """The transition model and its tree, under the names that Kaldi's scripts look for beside a network."""
        if not (self.transitions and (model := Path(self.transitions.path)).is_file()):
            return {}
        tree = model.with_name(_TREE)
        return {TRANSITION_MODEL: model, _TREE: tree} if tree.is_file() else {TRANSITION_MODEL: model}

    @contextmanager
    def opened(self) -> Iterator[Shelf[tuple[int, Labels]]]:
        """Each utterance's labels as they are stored, with the index of their file."""
        with closing(Shelf[tuple[int, Labels]]()) as shelf:
            for index, path in enumerate(self.files):
                for key, labels in archive(path, read_alignment):
                    if not shelf.add(key, (index, labels)):
                        advice = "Remove the alignments that an earlier run with more jobs left behind."
                        raise failure(path, f"utterance {key}", "is aligned a second time", advice)
            yield shelf
