"""One record for each toolkit: how its files are detected, checked, loaded, shown and exported.

A job is imported only when it is used, so that no command pays for another toolkit's libraries.
"""

import os
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, counted, error, note, warning
from netwright.files.reading import read_head, unreadable
from netwright.files.signatures import is_onnx, likeness
from netwright.formats.nmt import names as nmt_names
from netwright.formats.tesseract.model import looks_like_model
from netwright.formats.tesseract.model import model_files as tesseract_files
from netwright.formats.tesseract.tessdata import find_model
from netwright.imaging.decoding import decoding, open_image
from netwright.ocr.checking import Request, check_ocr
from netwright.ocr.data import names as line_names
from netwright.speech import kinds as kaldi_kinds
from netwright.training import checkpoints, run_folder
from netwright.vision import kinds as caffe_kinds

Kinds = Mapping[Path, Any]
"""Paths, each with its kind in the toolkit's own terms."""

_LOWEST_PAGE = 400  # pixels. A lower image is a line whose transcription is missing.


@dataclass(frozen=True)
class Options:
    """Those of `check`, `load`, `show` and `export` that only some toolkits use."""

    spec: str | None = None
    append_index: int | None = None
    eval_data: Sequence[Path] = ()
    allow_pipes: bool = False
    chunked: bool = False
    size: tuple[int, int] | None = None
    blobs: Sequence[str] = ()
    weights: Sequence[Path] = ()
    allow_python_layers: bool = False
    plugins: Sequence[str] = ()
    generation: nmt_names.Generation | None = None
    trust_vocabulary: bool = False
    threads: int | None = None


@dataclass(frozen=True)
class Models:
    """What `load`, `show` and `export` need. The job's package has `show.describe_model` and `export.export_model`."""

    name: str  # for messages
    kinds: tuple[str, ...]
    package: str
    model_class: str  # as "module:name"
    inputs: Callable[[Path, Options], Iterable[Pathish | None]]  # all that the job reads, so no output replaces it
    options: tuple[str, ...] = ()  # which other toolkits' models refuse
    arguments: Callable[[Options], dict[str, Any]] = lambda options: {}
    exported_files: tuple[str, ...] = ()  # if the export is a folder


@dataclass(frozen=True, eq=False)
class Toolkit:
    """`detect` goes by sure signs. `guess` is asked only about a path that no toolkit detects."""

    kinds: Mapping[str, str]  # each in words
    detect: Callable[[Path], str | None]
    check: Callable[[Kinds, Options], Iterable[Finding]]
    guess: Callable[[Path], str | None] = lambda path: None
    models: Models | None = None


def imported(name: str) -> Any:
    """From "module:name" under netwright."""
    return pkgutil.resolve_name(f"netwright.{name}")


def _given(options: Options, *names: str) -> dict[str, Any]:
    """For the options of `export` alone, which the job's other functions do not take."""
    return {name: getattr(options, name) for name in names if getattr(options, name)}


def _one_by_one(check: Callable[[Path], Iterable[Finding]], paths: Iterable[Path]) -> Iterator[Finding]:
    for path in paths:
        try:
            yield from check(path)
        except NetwrightError as problem:
            yield from problem.findings
        except OSError as problem:
            yield from unreadable(path, problem).findings


def _detect_tesseract(path: Path) -> str | None:
    head, ending = read_head(path), path.suffix.lower()
    if ending in (".traineddata", ".lstm", ".checkpoint") or looks_like_model(head):
        return "model"
    if not path.is_file():
        return None
    if ending == ".pdf" or head.startswith(b"%PDF-"):
        return "pages"
    with suppress(NetwrightError), path.open("rb") as file, decoding(path), open_image(file) as image:
        if image.height >= _LOWEST_PAGE and not line_names.first_existing(line_names.possible_texts(path)):
            return "pages"
    return None


def _check_tesseract(paths: Kinds, options: Options) -> Iterator[Finding]:
    scans, models, lines = ([path for path in paths if paths[path] == kind] for kind in ("pages", "model", "lines"))
    yield from _one_by_one(_check_pages, scans)
    yield from check_ocr(Request(models, lines, options.eval_data, options.spec, options.append_index, options.threads))


def _check_pages(path: Path) -> Sequence[Finding]:
    from netwright.pages.input.scans import scans

    by_page = [scan.findings for scan in scans(path)]
    summary = note(path, None, f"has {counted(len(by_page), 'page')}", "`netwright ocr read` reads such a file.")
    return [*(finding for findings in by_page for finding in findings), summary]


TESSERACT = Toolkit(
    kinds={"model": "a Tesseract model", "lines": "a set of lines", "pages": "a scan or a PDF"},
    detect=_detect_tesseract,
    check=_check_tesseract,
    models=Models(
        name="a Tesseract model",
        kinds=("model",),
        package="ocr",
        model_class="pages.model:PageModel",
        inputs=lambda model, options: tesseract_files(find_model(model)),
        options=("size",),
        arguments=lambda options: _given(options, "size"),
    ),
)


def _detect_paddle(path: Path) -> str | None:
    """By its name or its first bytes. Loading it tells whether it is a recogniser."""
    return "recogniser" if path.is_file() and (path.suffix.lower() == ".onnx" or is_onnx(read_head(path))) else None


PADDLE = Toolkit(
    kinds={"recogniser": "an ONNX model"},
    detect=_detect_paddle,
    check=lambda paths, options: _one_by_one(imported("pages.recognisers.show:check_model"), paths),
    models=Models(
        name="a PaddleOCR recogniser",
        kinds=("recogniser",),
        package="pages.recognisers",
        model_class="pages.model:PageModel",
        inputs=lambda model, options: (model, model.with_suffix(".txt")),
    ),
)


def _guess_kaldi(path: Path) -> str | None:
    is_foreign = path.suffix != ".gz" and likeness(read_head(path))
    return None if is_foreign else kaldi_kinds.guessed_kind(path)


def _kaldi_inputs(model: Path, options: Options) -> Iterator[Pathish | None]:
    from netwright.speech.model_files import CHOSEN_COUNTS, ModelFiles, model_file
    from netwright.speech.preparation import CMVN_OPTIONS, DELTA_OPTIONS

    yield (network := Path(model_file(model)))
    for name in (kaldi_kinds.TRANSFORM, kaldi_kinds.COUNTS, CHOSEN_COUNTS, CMVN_OPTIONS, DELTA_OPTIONS):
        yield network.parent / name
    with suppress(NetwrightError):  # the command itself reports that
        yield from ModelFiles.read(model).sources if kaldi_kinds.kind_of(model) != "proto" else ()


KALDI = Toolkit(
    kinds={
        "proto": "a Kaldi proto",
        "model": "a Kaldi nnet1 model",
        "fsmn": "an FSMN model of FunASR or wekws",
        "transitions": "a Kaldi transition model",
        "counts": "Kaldi's class counts",
        "matrix": "a Kaldi matrix",
        "fst": "an FST",
        "table": "a Kaldi table",
        "data": "a Kaldi data folder",
        "alignments": "a folder of Kaldi's alignments",
        "graph": "a Kaldi graph folder",
    },
    detect=kaldi_kinds.kind_of,
    guess=_guess_kaldi,
    check=lambda paths, options: imported("speech.checking.together:check_speech")(paths, options.allow_pipes),
    models=Models(
        name="an acoustic model",
        kinds=("proto", "model", "fsmn", "transitions"),
        package="speech",
        model_class="speech.model:AcousticModel",
        inputs=_kaldi_inputs,
        options=("chunked", "size"),
        arguments=lambda options: _given(options, "chunked", "size"),
    ),
)


def _caffe_arguments(options: Options) -> dict[str, Any]:
    from netwright.formats.caffe.users_code import UsersCode

    code = UsersCode(options.allow_python_layers, tuple(options.plugins))
    return {"weights": options.weights, "code": code, **_given(options, "size", "blobs")}


def _check_caffe(paths: Kinds, options: Options) -> list[Finding]:
    from netwright.vision.checking import check_caffe

    files: dict[Path, caffe_kinds.Kind] = {}
    for path, kind in paths.items():
        files |= caffe_kinds.files_in(path) if kind == "folder" else {path: kind}
    return check_caffe(files, _caffe_arguments(options)["code"], options.threads)


def _caffe_inputs(model: Path, options: Options) -> Iterator[Pathish | None]:
    from netwright.vision.load import open_net, states_with_data, weight_files
    from netwright.vision.network import Network

    yield from (model, *options.weights)
    with suppress(NetwrightError):  # the command itself reports that, if it needs the part at fault
        net = open_net(model)
        yield from (net.path, *weight_files(net, options.weights))
        yield from Network(net, states_with_data(net)[0], _caffe_arguments(options)["code"]).input_files()


CAFFE = Toolkit(
    kinds={
        "text": "a Caffe net or solver",
        "weights": "Caffe's weights",
        "state": "a Caffe solver's state",
        "mean": "a Caffe mean file",
        "hdf5": "HDF5 data",
        "hdf5 list": "a list of HDF5 files",
        "lmdb": "an LMDB database",
        "folder": "a folder of Caffe's files",
    },
    detect=caffe_kinds.kind_of,
    guess=lambda path: "folder" if caffe_kinds.files_in(path) else None,
    check=_check_caffe,
    models=Models(
        name="a Caffe net",
        kinds=("text", "weights"),
        package="vision",
        model_class="vision.model:CaffeModel",
        inputs=_caffe_inputs,
        options=("weights", "size", "blobs"),
        arguments=_caffe_arguments,
    ),
)


def _detect_nmt(path: Path) -> str | None:
    """Text and `vocab.*` go by names that the other toolkits' files may have too."""
    kind = nmt_names.kind_of(path)
    return kind if kind not in ("text", "vocabulary") or path.name in nmt_names.VOCABULARIES else None


NMT = Toolkit(
    kinds={
        "folder": "sampleNMT's data_dir",
        "weights": "one of sampleNMT's weight files",
        "vocabulary": "a vocabulary",
        "merges": "BPE merges",
        "text": "sentences, one on each line",
    },
    detect=_detect_nmt,
    guess=lambda path: nmt_names.kind_of(path) if path.is_file() else None,
    check=lambda paths, options: imported("translation.checking:check_translation")(paths),
    models=Models(
        name="a translation model",
        kinds=("folder", "weights"),
        package="translation",
        model_class="translation.model:TranslationModel",
        inputs=lambda model, options: nmt_names.files_of(model),
        options=("generation", "trust_vocabulary"),
        arguments=lambda options: {"generation": options.generation, "trust_vocabulary": options.trust_vocabulary},
        exported_files=("encoder.onnx", "step.onnx"),
    ),
)


def _detect_run(path: Path) -> str | None:
    """One that is also a Kaldi folder counts as that, but not for its best.nnet alone."""
    if not (path / run_folder.DESCRIPTION).is_file() or os.path.lexists(path / kaldi_kinds.MODEL):
        return None
    return "run" if kaldi_kinds.kind_of(path) in (None, "model", "fsmn") else None


def _check_run(folder: Path) -> Sequence[Finding]:
    findings: list[Finding] = []
    job = run_folder.read_description(folder).get("job")
    for path in checkpoints.checkpoint_paths(folder):
        if checkpoint := checkpoints.read(path):
            message = f"is a run of `{job}` that can continue from step {checkpoint.state.step:,}"
            return [*findings, note(folder, None, message, "Run its command again to continue it.")]
        findings.append(warning(path, None, "this checkpoint is damaged", "The run continues from the one before."))
    report = error if findings else note
    return [*findings, report(folder, None, "is a run folder with no sound checkpoint", "Its run has to begin anew.")]


RUNS = Toolkit(
    kinds={"run": "a run folder"},
    detect=_detect_run,
    check=lambda paths, options: _one_by_one(_check_run, paths),
)

# In the order in which they are asked.
TOOLKITS = (NMT, CAFFE, RUNS, KALDI, PADDLE, TESSERACT)
