"""A whole `data_dir`: reading it with every fault of its files, and writing one."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from netwright.diagnostics.findings import Finding, NetwrightError, error, failure, has_errors
from netwright.files.outputs import Outputs
from netwright.formats.nmt import names
from netwright.formats.nmt.blobs import Blob, read_blob
from netwright.formats.nmt.network import Network
from netwright.formats.nmt.record import Record, Steps, read_record
from netwright.formats.nmt.vocabulary import PUBLISHED, PUBLISHED_WORDS, Vocabulary, read_merges, read_vocabulary

Content = TypeVar("Content")
_LAYOUT = f"A model's folder holds {' and '.join(names.VOCABULARIES)}, and seven .bin files in weights/."


@dataclass(frozen=True)
class Folder:
    """`vocabularies` are the source's and the target's. `merges` are only read if the record asks for BPE."""

    path: Path
    network: Network
    vocabularies: tuple[Vocabulary, Vocabulary]
    record: Record | None
    merges: str | None
    findings: tuple[Finding, ...] = ()

    def hashes(self) -> dict[str, str]:
        contents = {name: bytes(words) for name, words in zip(names.VOCABULARIES, self.vocabularies, strict=True)}
        if self.merges is not None:
            contents[names.MERGES] = self.merges.encode()
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
        return hashes | {name: _hash(self.network.blobs[part]) for part, name in names.WEIGHTS.items()}


def read_folder(named: Path) -> Folder:
    path, findings, missing = names.folder_of(named), list[Finding](), list[str]()
    if not os.path.isdir(path):  # noqa: PTH112
        raise failure(path, None, "is not a folder" if os.path.lexists(path) else "does not exist", _LAYOUT)
    if not names.kind_of(path):
        raise failure(path, None, "holds none of sampleNMT's files", _LAYOUT)

    def attempt(read: Callable[[Path], Content], name: str) -> Content | None:
        try:
            if os.path.lexists(path / name):
                return read(path / name)
            missing.append(name)
        except NetwrightError as problem:
            findings.extend(problem.findings)
        return None

    blobs = {part: blob for part, name in names.WEIGHTS.items() if (blob := attempt(read_blob, name))}
    network = attempt(lambda _: Network.checked(blobs, path), "weights") if len(blobs) == len(names.WEIGHTS) else None
    vocabularies = []
    for name, table in zip(names.VOCABULARIES, ("encembed", "decembed"), strict=True):
        if read := attempt(read_vocabulary, name):
            vocabularies.append(read[0])
            findings += [*read[1], *size_findings(path / name, read[0], names.WEIGHTS[table], blobs.get(table))]
    record = attempt(read_record, names.RECORD) if os.path.lexists(path / names.RECORD) else None
    merges = attempt(read_merges, names.MERGES) if record and record.steps.bpe else None
    if missing:
        message = f"lacks {', '.join(missing)}" if missing[1:] else "is missing"
        advice = f"{_LAYOUT} The names never change with the languages."
        findings.append(error(path if missing[1:] else path / missing[0], None, message, advice))
    if network is None or has_errors(findings):
        raise NetwrightError(*findings)
    return Folder(path, network, (vocabularies[0], vocabularies[1]), record, merges, tuple(findings))


def write_folder(
    folder: Folder, generation: names.Generation, steps: Steps, texts: Sequence[Sequence[str]], outputs: Outputs
) -> None:
    """`texts` are the lines for the sample to translate, and their reference.

    No file takes its place until all are written, so a full disk leaves the older model whole.
    """
    lines = ("".join(f"{line}\n" for line in text).encode() for text in texts)
    contents: Mapping[str, Blob | Vocabulary | Record | bytes] = {
        names.RECORD: Record(generation, steps, folder.hashes()),
        **dict(zip(names.VOCABULARIES, folder.vocabularies, strict=True)),
        **dict(zip(names.TEXTS, lines, strict=True)),
        **({} if folder.merges is None else {names.MERGES: folder.merges.encode()}),
        **{name: folder.network.blobs[part] for part, name in names.WEIGHTS.items()},
    }
    with ExitStack() as stack:
        for name, content in contents.items():
            stack.enter_context(outputs.replacing(folder.path / name)).write_bytes(bytes(content))


def _hash(blob: Blob) -> str:
    return hashlib.sha256(bytes(blob)).hexdigest()


def size_findings(path: Path, vocabulary: Vocabulary, name: str, table: Blob | None) -> Iterator[Finding]:
    if table and len(vocabulary) != (rows := table.sizes[0]):
        message = f"has {len(vocabulary):,} tokens, but {name} has {rows:,} rows"
        advice = "Use the vocabulary that the model was trained with; the sample never compares the two."
        yield error(path, None, message, f"{advice} {PUBLISHED}" if rows == PUBLISHED_WORDS else advice)
