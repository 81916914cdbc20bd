"""A data layer's stream of samples, which is a function of the seed and a position."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from netwright.diagnostics.faults import MAX_PLACES
from netwright.diagnostics.findings import Finding, Place
from netwright.files.reading import read_text
from netwright.formats.caffe.definition import LayerDefinition
from netwright.formats.caffe.paths import exists, missing_file_advice
from netwright.graph.model import Array

MAX_LIST_BYTES = 2_000_000_000
MAX_BATCH = 1 << 24
_MOST_KINDS = 50
# Samples of one size: for each top, an array with a row for each.
Rows = tuple[Array, ...]


@dataclass(frozen=True)
class Block:
    """A stretch of all the data, in its stored order. `place` says where one of its rows is.

    If the rows are crops, `uncropped_checksum` is that of the whole images.
    """

    rows: Rows
    place: Callable[[int], Place]
    uncropped_checksum: int = 0


class Source(ABC):
    """`faults` are the files that cannot be used. The stream leaves them out, so only a check may go on with them."""

    batch_size: int
    is_shuffled = False
    is_in_memory = False

    def __init__(self, definition: LayerDefinition, seed: int) -> None:
        self.definition = definition
        self.tops: list[str] = list(definition.message.top)
        self.faults: list[Finding] = []
        self._seed = seed

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batch(self, number: int) -> list[Rows]:
        """In the stream's order. It may be called from several threads."""

    def places(self, number: int) -> list[Place]:
        """Where that batch comes from."""
        return []

    def first_place(self) -> Place | None:
        """Of the sample that `first_shapes` goes by."""
        return None

    def data_files(self) -> Iterable[Path]:
        """Those that hold the samples."""
        return ()

    def scan(self, threads: int | None) -> Iterator[Block | Finding]:
        """Reads everything once, in bounded memory. A finding stands for what could not be read."""
        return iter(())

    @abstractmethod
    def first_shapes(self) -> list[tuple[int, ...]]: ...

    def random(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *keys])

    def _batch_size(self, block: str) -> int:
        if not 1 <= (size := getattr(self.definition.message, block).batch_size) <= MAX_BATCH:
            advice = f"Give {block} a batch_size from 1 to {MAX_BATCH:,}."
            raise self.definition.failure(f"has a batch_size of {size}", advice, block, "batch_size")
        return size

    def _existing(self, block: str, field: str = "source") -> Path:
        name = getattr(getattr(self.definition.message, block), field)
        if not name:
            raise self.definition.failure(f"has no {field}", f"Give {block} one.", block)
        if not exists(name):
            advice = missing_file_advice(name, self.definition.path)
            raise self.definition.failure(f"reads {name}, which is not there", advice, block, field)
        return Path(name)


def listed(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    lines = enumerate(read_text(path, MAX_LIST_BYTES).splitlines(), 1)
    return ((number, text) for number, line in lines if (text := line.strip()))


def gathered(findings: Iterable[Finding]) -> list[Finding]:
    """Errors that many files share, as one each. What follows a colon in a message is particular to the file."""
    alike: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        alike.setdefault((finding.message.partition(": ")[0], finding.advice), []).append(finding)
    merged = []
    for (message, _), group in islice(alike.items(), _MOST_KINDS):
        places = tuple(map(_place, group[:MAX_PLACES]))
        summary = replace(group[0], message=f"in {len(group):,} places: {message}", places=places)
        merged.append(group[0] if len(group) == 1 else summary)
    return merged


def _place(finding: Finding) -> Place:
    return Place(finding.path or "", finding.position, finding.message.partition(": ")[2])
