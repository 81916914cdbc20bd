"""`nmt translate`: from a file or stdin to a file or a callback, in bounded memory."""

import gzip
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, failure
from netwright.files.outputs import Outputs
from netwright.formats.nmt.names import Generation, files_of
from netwright.formats.nmt.text import is_compressed, read_lines, stream_lines
from netwright.translation.compatibility import SAMPLES_LONGEST
from netwright.translation.load import load_model
from netwright.translation.search import Search
from netwright.translation.translator import READ_AHEAD, InputOptions, Translation, Translator


@dataclass(frozen=True)
class TranslationResult:
    """`tokens` are those of the best translations, with `</s>`. `seconds` leaves out opening the model."""

    sentences: int
    tokens: int
    seconds: float
    generation: Generation
    findings: tuple[Finding, ...]


def translate(
    model: Pathish,
    source: Pathish | None,
    output: Pathish | Callable[[str], None],
    *,
    beam: int = 5,
    n_best: int | None = None,
    length_penalty: float = 0.0,
    min_length: int = 0,
    max_length: int | None = None,
    max_input_length: int = SAMPLES_LONGEST,
    prepared: bool = False,
    read_ahead: int | None = None,
    batch_size: int | None = None,
    generation: Generation | None = None,
    trust_vocabulary: bool = False,
    int8: bool = False,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    listener: Callable[[Finding], None] | None = None,
) -> TranslationResult:
    """A `source` of None is stdin. `output` is a file, or takes each line.

    With `n_best`, each sentence has up to that many lines, in Moses' form: `number from 0 ||| text ||| score`.
    """
    search = Search(beam, 1 if n_best is None else n_best, length_penalty, min_length, max_length)
    if source is None and sys.stdin is None:
        raise failure("stdin", None, "is closed", "Give --input.")
    if read_ahead is None:
        read_ahead = 1 if source is None and sys.stdin.isatty() else READ_AHEAD
    reading, findings = InputOptions(prepared, max_input_length, read_ahead, batch_size), list[Finding]()
    outputs = Outputs("nmt translate", overwrite)

    def say(finding: Finding) -> None:
        findings.append(finding)
        if listener:
            listener(finding)

    try:
        lines = stream_lines(sys.stdin.buffer, "stdin") if source is None else checked_lines(Path(source))
        if not callable(output):
            outputs.claim([Path(output)], [source or "/dev/stdin", *files_of(Path(model))])
        loaded = load_model(model, generation, trust_vocabulary)
        for finding in loaded.findings:
            say(finding)
        translator = Translator(loaded, search, device, threads, int8)
        began, sentences, tokens = time.monotonic(), 0, 0
        with ExitStack() as stack:
            write = output if callable(output) else line_writer(Path(output), outputs, stack)
            for translation in translator.translations(lines, reading, source or "stdin", say):
                for line in [translation.text] if n_best is None else _listed(sentences, translation):
                    write(line)
                sentences, tokens = sentences + 1, tokens + translation.steps
        for finding in outputs.take_findings():
            say(finding)
    except NetwrightError as problem:
        raise NetwrightError(*findings, *problem.findings) from None
    return TranslationResult(sentences, tokens, time.monotonic() - began, loaded.generation, tuple(findings))


def checked_lines(path: Path) -> Iterator[str]:
    """A file is read through once, so that a fault near its end does not cost the work before it."""
    if not (path.is_fifo() or path.is_char_device()):
        deque(read_lines(path), maxlen=0)
    return read_lines(path)


def line_writer(path: Path, outputs: Outputs, stack: ExitStack) -> Callable[[str], object]:
    """The file takes its place when the stack closes without an error."""
    partial = stack.enter_context(outputs.replacing(path))
    file: IO[bytes] | gzip.GzipFile = stack.enter_context(partial.open("wb"))
    if is_compressed(path):  # with no name or time in it, so that the same text gives the same bytes
        file = stack.enter_context(gzip.GzipFile("", "wb", fileobj=file, mtime=0))
    return lambda line: file.write(f"{line}\n".encode())


def _listed(number: int, translation: Translation) -> list[str]:
    return [f"{number} ||| {candidate.text} ||| {candidate.score:.4f}" for candidate in translation.candidates]
