"""`check`: finds out what each path is, and hands it to the job that knows it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from netwright.api.identification import Identity, identify, second_opinion, unknown
from netwright.api.page_files import check_pages
from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, error, note, warning
from netwright.files.reading import as_paths, unreadable
from netwright.formats.nmt import names as nmt_names
from netwright.ocr.checking import Request, check_ocr
from netwright.speech import kinds
from netwright.training import checkpoints, run_folder
from netwright.vision import kinds as caffe_kinds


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
    models, data, findings = list[Path](), list[Path](), list[Finding]()
    kaldi: dict[Path, kinds.Kind] = {}
    caffe: dict[Path, caffe_kinds.Kind] = dict.fromkeys(as_paths(weights), "weights")
    nmt: dict[Path, nmt_names.Kind] = {}
    # Beside a translation model, text of any name is meant for it.
    has_translator = any(nmt_names.kind_of(path) == "folder" for path in as_paths(paths))
    for path in as_paths(paths):
        try:
            match identify(path):
                case None if has_translator:
                    nmt[path] = "text"
                case Identity(_, "nmt", kind):
                    nmt[path] = kind
                case None:
                    findings.append(unknown(path))
                case Identity(_, "tesseract", "pages"):
                    findings += check_pages(path)
                case Identity(found, "tesseract", kind):
                    (models if kind == "model" else data).append(found)
                case Identity(_, "kaldi", kind):
                    kaldi[path] = kind
                case Identity(_, "caffe", kind):
                    caffe |= caffe_kinds.files_in(path) if kind == "folder" else {path: kind}
                case Identity(_, "netwright", _):
                    findings += _check_run_folder(path)
        except NetwrightError as problem:
            findings += problem.findings
        except OSError as problem:
            findings += unreadable(path, problem).findings
    if kaldi:
        from netwright.speech.checking.together import check_speech

        findings += check_speech(kaldi, allow_pipes)
    if caffe:
        from netwright.formats.caffe.users_code import UsersCode
        from netwright.vision.checking import check_caffe

        findings += check_caffe(caffe, UsersCode(allow_python_layers, tuple(plugins)), threads)
    if nmt:
        from netwright.translation.checking import check_translation

        findings += check_translation(nmt)
    findings += check_ocr(Request(models, data, as_paths(eval_data), spec, append_index, threads))
    return findings + [more for path in (*models, *kaldi, *caffe, *nmt) for more in second_opinion(path, findings)]


def taken_for(paths: Sequence[Path]) -> dict[str, str]:
    """In words, for each path that is there and of a known kind."""
    names = {}
    for path in paths:
        with suppress(NetwrightError):
            if (identity := identify(path)) and os.path.lexists(identity.path):
                names[str(path)] = str(identity)
    return names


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
