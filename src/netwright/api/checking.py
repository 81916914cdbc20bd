"""`check`: finds out what each path is, and hands it to the job that knows it."""

import os
from collections.abc import Sequence
from pathlib import Path

from netwright.api.identification import Identity, identify, second_opinion, unknown
from netwright.diagnostics.findings import Finding, NetwrightError, Pathish
from netwright.files.reading import as_paths
from netwright.toolkits import CAFFE, NMT, TESSERACT, TOOLKITS, Options, Toolkit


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
    options = Options(
        spec=spec,
        append_index=append_index,
        eval_data=as_paths(eval_data),
        allow_pipes=allow_pipes,
        weights=as_paths(weights),
        allow_python_layers=allow_python_layers,
        plugins=plugins,
        threads=threads,
    )
    return check_paths(as_paths(paths), options)[0]


def check_paths(paths: Sequence[Path], options: Options) -> tuple[list[Finding], dict[str, str]]:
    """Also gives, in words, what each path that is there was taken for."""
    findings: list[Finding] = []
    identities: dict[Path, Identity | None] = {}
    for path in paths:
        try:
            identities[path] = identify(path)
        except NetwrightError as problem:
            findings += problem.findings
    # Beside a translation model, text of any name is meant for it.
    has_translator = any(found and (found.toolkit, found.kind) == (NMT, "folder") for found in identities.values())

    kinds: dict[Toolkit, dict[Path, str]] = {toolkit: {} for toolkit in TOOLKITS}
    kinds[CAFFE] = dict.fromkeys(options.weights, "weights")
    taken_for = {}
    for path, found in identities.items():
        if not (found or has_translator):
            findings.append(unknown(path))
            continue
        found = found or Identity(path, NMT, "text")
        kinds[found.toolkit][found.path] = found.kind
        if os.path.lexists(found.path):
            taken_for[str(path)] = str(found)

    for toolkit in TOOLKITS:
        # A spec or held-out lines are checked even without a path.
        if kinds[toolkit] or toolkit is TESSERACT:
            findings += toolkit.check(kinds[toolkit], options)
    for by_path in kinds.values():
        for path, kind in by_path.items():
            if kind not in ("lines", "pages"):  # whose readers say what else a file seems to be
                findings += second_opinion(path, findings)
    return findings, taken_for
