"""`netwright ocr align`: read the pages, keep the lines whose text is sure, and improve the model if it must be."""

import os
import signal
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, Place, counted, error, failure, note
from netwright.files.outputs import Outputs, refuse_inputs
from netwright.files.parallel import available_cores, parallel_map
from netwright.files.reading import as_paths, read_text
from netwright.ocr.data import names
from netwright.ocr.data.journal import JOURNAL_NAME, TRUSTED, Journal, stored_text
from netwright.ocr.data.lines import BadLine, checked_text
from netwright.ocr.metrics import ErrorTally
from netwright.ocr.training.job import train
from netwright.pages.alignment.hyphens import reading_with_hyphen
from netwright.pages.alignment.matching import Alignment, Match, align_text
from netwright.pages.cutting import CutPage, LineCutter
from netwright.pages.input.paths import Input, find_inputs
from netwright.pages.line_folder import CACHE_FOLDER, LineFolder, image_path, locked_journal, text_path
from netwright.training.state import Listener

MAX_TEXT_CHARACTERS = 100_000
_MOST_TRAININGS = 3
# Training is worth its time if much of the text has found no line, and misreadings are the likely cause.
_ENOUGH_MATCHED, _POOR_CER = 0.93, 0.04
_LEAST_GAIN = 0.02  # of the text, for another round to follow
_FEWEST_PAIRS = 8
_LINES_TRAINED, _MOST_EPOCHS = 1600, 30

NO_TEXT = Fault("it has no transcription", "Put the text of the whole page in NAME.gt.txt beside it.", noun="file")
UNMATCHED = Fault("their text is not sure", "`netwright ocr review` on the output folder offers them.")
_TEXT_LEFT_OVER = Fault(
    "less than half of the transcription was found on it",
    "Check that the text belongs to this image, and that the model can read its script.",
    noun="file",
)
_OTHER_TEXT = Fault(
    "the same image was aligned with another transcription, whose lines stay",
    "Remove the copy. To take this text instead, align it alone with --overwrite.",
    noun="file",
)


@dataclass(frozen=True)
class AlignmentResult:
    """`matched_text` is the share of the transcriptions' characters that the sure lines show."""

    pages: int
    lines: int
    unmatched_lines: int
    matched_text: float
    trainings: int
    output: Path
    findings: tuple[Finding, ...]


@dataclass
class _Round:
    """What one model made of all the pages. `pairs` and `unmatched` are names of lines."""

    pages: list[str] = field(default_factory=list)
    pairs: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    characters: int = 0
    matched_characters: int = 0
    tally: ErrorTally = field(default_factory=ErrorTally)
    doubtful: Faults = field(default_factory=Faults)
    problems: list[Finding] = field(default_factory=list)

    @property
    def matched(self) -> float:
        return self.matched_characters / max(self.characters, 1)

    @property
    def needs_better_model(self) -> bool:
        return self.matched < _ENOUGH_MATCHED and self.tally.cer > _POOR_CER and len(self.pairs) >= _FEWEST_PAIRS


def align(
    pages: Pathish | Sequence[Pathish],
    output: Pathish,
    *,
    model: Pathish,
    hyphen: str | None = None,
    train: bool = True,
    overwrite: bool = False,
    device: str = "auto",
    threads: int | None = None,
    listener: Listener | None = None,
) -> AlignmentResult:
    """Cuts pages that have a whole-page NAME.gt.txt into pairs of lines. Without `train`, only `model` reads them."""
    folder, findings = Path(output), list[Finding]()
    if hyphen is not None and (len(hyphen) != 1 or hyphen.isspace() or not hyphen.isprintable()):
        raise failure(None, None, f"--hyphen is {hyphen!r}", "Give one visible character, such as - or ¬.")
    inputs = _transcribed(as_paths(pages), folder, findings)
    aligner = Aligner(model, hyphen, train, overwrite, device, threads, listener)
    Outputs(None).claim([folder / JOURNAL_NAME], [])
    with locked_journal(folder) as journal:
        texts = (text_path(folder, name) for name in journal.lines)
        refuse_inputs(texts, [*inputs.values(), *(source.path for source in inputs), *aligner.files])
        return aligner.run(inputs, journal, findings)[0]


def _transcribed(paths: Sequence[Path], output: Path, findings: list[Finding]) -> dict[Input, Path]:
    """Each page file with its text file."""
    for path in paths:
        if not os.path.lexists(path):
            raise failure(path, None, "does not exist", "Check the path.")
        if os.path.realpath(path) == os.path.realpath(output):
            raise failure(output, None, "holds the pages, and cannot also hold their lines", "Name another --output.")
    transcribed, without = {}, Faults()
    for source in find_inputs(paths, [output], findings):
        if text_file := names.first_existing(names.possible_texts(source.path)):
            transcribed[source] = text_file
        else:
            without.add(NO_TEXT, Place(str(source.path)))
    findings += without.findings("warning", "left out")
    if not transcribed:
        raise NetwrightError(*findings, error(None, None, "no page has a transcription", NO_TEXT.advice))
    return transcribed


def read_transcription(path: Path) -> str:
    text = read_text(path, 4 * MAX_TEXT_CHARACTERS)
    if len(text) > MAX_TEXT_CHARACTERS:
        message = f"has {len(text):,} characters; the limit for one text is {MAX_TEXT_CHARACTERS:,}"
        raise failure(path, None, message, "Split the file into pages, with a text for each.")
    if "\0" in text:
        raise failure(path, None, "is not UTF-8 text", "Save it as UTF-8.")
    return text


def require_text(path: Path, transcription: str, pages: Sequence[CutPage]) -> None:
    """Only blank pages may have an empty transcription."""
    if not transcription.strip() and any(page.cuts for page in pages):
        raise failure(path, None, "is empty", "Type the page's text, or remove the file.")


def align_pages(pages: Sequence[CutPage], transcription: str, hyphen: str | None = None) -> Alignment:
    """The pages of one file share its text. A line that training would refuse is not sure."""
    alignment = align_text([reading_with_hyphen(cut) for page in pages for cut in page.cuts], transcription, hyphen)
    for index, match in enumerate(alignment.matches):
        if match and isinstance(checked_text(match.text, Place("")), BadLine):
            alignment.matches[index] = Match(match.text, is_sure=False)
    return alignment


def add_pages(
    lines: LineFolder, pages: Iterable[CutPage], source: Input, text_file: Path, matches: Sequence[Match | None]
) -> list[str]:
    added: list[str] = []
    for page in pages:
        on_page = matches[len(added) : len(added) + len(page.cuts)]
        added += lines.add(page, source.path.name, source.stem, text_file, on_page)
    return added


class Aligner:
    def __init__(
        self,
        model: Pathish,
        hyphen: str | None,
        may_train: bool,
        overwrite: bool,
        device: str,
        threads: int | None,
        listener: Listener | None,
    ) -> None:
        self._hyphen, self._may_train, self._outputs = hyphen, may_train, Outputs(None, overwrite)
        self._device, self._threads, self._listener = device, threads, listener
        self._model = model
        self.files = LineCutter(model, device, threads).files  # A bad model fails before anything is written.

    def run(
        self, inputs: dict[Input, Path], journal: Journal, findings: list[Finding]
    ) -> tuple[AlignmentResult, list[str]]:
        """Also gives the digests of the pages."""
        cutter = self._cutter(self._model, len(inputs))
        start_model, folder = self.files[0], journal.folder
        findings += cutter.findings
        done, trainings, gain = self._round(cutter, inputs, journal), 0, 1.0
        while self._may_train and done.needs_better_model and trainings < _MOST_TRAININGS and gain >= _LEAST_GAIN:
            message = (
                f"{done.matched:.0%} of the text is matched, and the model misreads {done.tally.cer:.0%} of that; "
                f"training on the {counted(len(done.pairs), 'sure line')} to align again"
            )
            if self._listener:
                self._listener(note(None, None, message, "`ocr align --no-train` does without."))
            with TemporaryDirectory(dir=folder / CACHE_FOLDER) as scratch:
                better = self._trained(start_model, [image_path(folder, name) for name in done.pairs], Path(scratch))
                before, done = done, self._round(self._cutter(better, len(inputs)), inputs, journal)
            trainings, gain = trainings + 1, done.matched - before.matched
        unmatched = Faults()
        for name in done.unmatched:
            unmatched.add(UNMATCHED, Place(str(image_path(folder, name))))
        findings += [*done.problems, *done.doubtful.findings("warning"), *unmatched.findings("note", "left for review")]
        findings += self._outputs.take_findings()
        if not done.pairs and (done.characters or done.problems):
            findings.append(error(folder, None, "has no line whose text is sure", _TEXT_LEFT_OVER.advice))
        counts = len(done.pages), len(done.pairs), len(done.unmatched)
        return AlignmentResult(*counts, done.matched, trainings, folder, tuple(findings)), done.pages

    def _cutter(self, model: Pathish, files: int) -> LineCutter:
        """The threads go to the files if there are several, and else to the lines."""
        return LineCutter(model, self._device, 1 if files > 1 else self._threads)

    def _round(self, cutter: LineCutter, inputs: dict[Input, Path], journal: Journal) -> _Round:
        def read(source: Input) -> tuple[list[CutPage], Alignment] | NetwrightError:
            try:
                transcription = read_transcription(inputs[source])
                pages = list(cutter.pages(source.path))
                require_text(inputs[source], transcription, pages)
            except NetwrightError as problem:
                return problem
            return pages, align_pages(pages, transcription, self._hyphen)

        done, lines, readings = _Round(), LineFolder(journal, self._outputs), dict[str, str]()
        results = parallel_map(read, inputs, self._threads or available_cores())
        for source, result in zip(inputs, results, strict=True):
            if isinstance(result, NetwrightError):
                done.problems += result.findings
                continue
            pages, alignment = result
            added = add_pages(lines, pages, source, inputs[source], alignment.matches)
            readings.update(zip(added, (cut.text for page in pages for cut in page.cuts), strict=True))
            if any(
                lines.is_from_another(name, inputs[source]) and (not match or match.text != journal.lines[name]["text"])
                for name, match in zip(added, alignment.matches, strict=True)
            ):
                done.doubtful.add(_OTHER_TEXT, Place(str(source.path)))
            done.pages += [page.digest for page in pages]
            done.characters += alignment.characters
            done.matched_characters += alignment.matched_characters
            if 2 * alignment.matched_characters < alignment.characters:
                done.doubtful.add(_TEXT_LEFT_OVER, Place(str(source.path)))
        # Only now, and each line once, since copies of a page share their lines.
        for name, reading in readings.items():
            text = stored_text(text_path(journal.folder, name))
            if (status := journal.status(name, text)) in TRUSTED:
                done.pairs.append(name)
                done.tally.add(name, text or "", reading)
            elif status != "rejected":
                done.unmatched.append(name)
        return done

    def _trained(self, start_model: Path, images: Sequence[Path], scratch: Path) -> Path:
        """It only has to read these pages well enough to find their lines, so the run is short."""
        result = train(
            images,
            model := scratch / "aligner.traineddata",
            from_model=start_model,
            epochs=min(_LINES_TRAINED / len(images), _MOST_EPOCHS),
            device=self._device,
            threads=self._threads,
        )
        if result.signal:  # Training has taken it, but it was meant for the whole command.
            signal.raise_signal(result.signal)
        return model if result.output else start_model
