"""`check`: finds out what each path is, and hands it to the job that knows it."""

import os
from collections.abc import Sequence
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, error, note, warning
from netwright.files.reading import as_paths, read_head
from netwright.formats.tesseract.model import looks_like_model
from netwright.formats.tesseract.tessdata import installed_model
from netwright.ocr.checking import Request, check_ocr
from netwright.ocr.sources.scanning import FORMS, is_data
from netwright.speech import kinds
from netwright.training import checkpoints, run_folder
from netwright.vision import kinds as caffe_kinds

_MODEL_ENDINGS = (".traineddata", ".lstm", ".checkpoint")
_MODELS = "A model is a .traineddata or .lstm file, Kaldi's nnet1 model or proto, or Caffe's .prototxt or .caffemodel."


def check(
    paths: Pathish | Sequence[Pathish] = (),
    *,
    spec: str | None = None,
    append_index: int | None = None,
    eval_data: Pathish | Sequence[Pathish] = (),
    allow_pipes: bool = False,
    weights: Pathish | Sequence[Pathish] = (),
    allow_python_layers: bool = False,
    plugins: Sequence[str] = (),
    threads: int | None = None,
) -> list[Finding]:
    """Checks models, data and a spec, alone and against each other. A fault is a finding, not an exception."""
    models, data, findings = [], [], []
    kaldi: dict[Path, kinds.Kind] = {}
    caffe: dict[Path, caffe_kinds.Kind] = dict.fromkeys(as_paths(weights), "weights")
    for path in as_paths(paths):
        try:
            if not os.path.lexists(path) and (installed := installed_model(path)):
                models.append(installed)
            elif caffe_kind := caffe_kinds.kind_of(path):
                caffe[path] = caffe_kind
            elif kind := kinds.kind_of(path):
                kaldi[path] = kind
            elif path.suffix.lower() in _MODEL_ENDINGS or (path.is_file() and looks_like_model(read_head(path))):
                models.append(path)
            elif (path / run_folder.DESCRIPTION).is_file():
                findings += _check_run_folder(path)
            elif inside := caffe_kinds.files_in(path):
                caffe |= inside
            elif is_data(path) or not path.is_file() or not path.stat().st_size:
                data.append(path)
            else:
                advice = f"{_MODELS} For lines: {FORMS}"
                findings.append(error(path, None, "is neither a model nor data of a known form", advice))
        except NetwrightError as problem:
            findings += problem.findings
        except OSError:
            data.append(path)  # scanning it says what is wrong
    if kaldi:
        from netwright.speech.checking.together import check_speech

        findings += check_speech(kaldi, allow_pipes)
    if caffe:
        from netwright.formats.caffe.layers.python import UsersCode
        from netwright.vision.checking import check_caffe

        findings += check_caffe(caffe, UsersCode(allow_python_layers, tuple(plugins)), threads)
    return findings + check_ocr(Request(models, data, as_paths(eval_data), spec, append_index, threads))


def _check_run_folder(folder: Path) -> list[Finding]:
    job = run_folder.read_description(folder).get("job")
    findings: list[Finding] = []
    for path in checkpoints.checkpoint_paths(folder):
        if checkpoint := checkpoints.read(path):
            message = f"is a run of `{job}` that can continue from step {checkpoint.state.step:,}"
            return [*findings, note(folder, None, message, "Run its command again to continue it.")]
        findings.append(warning(path, None, "this checkpoint is damaged", "The run continues from the one before."))
    report = error if findings else note
    return [*findings, report(folder, None, "is a run folder with no sound checkpoint", "Its run has to begin anew.")]
