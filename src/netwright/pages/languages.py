"""Which models read a page: those that the user names, and those that their own configs add (ccmain/tessedit.cpp)."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from netwright.diagnostics.findings import Finding, Pathish, failure, warning
from netwright.engines.devices import require_options
from netwright.formats.tesseract.tessdata import find_model, installed_model, is_exclusion, model_names
from netwright.pages.recognisers.interface import LineModel
from netwright.pages.recognisers.loading import load_model

# A model may not choose which of the user's files are read, and there are no patterns.
_IGNORED = ("user_words_file", "user_patterns_file", "user_patterns_suffix")
_VERTICAL = "_vert"


@dataclass
class Languages:
    """The first model is the main one. `word_lists` are the files that their configs ask for."""

    models: list[LineModel] = field(default_factory=list)
    word_lists: list[Path] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def is_vertical(model: LineModel) -> bool:
    """Whether it reads upright columns. As in Tesseract, only the name says so."""
    return model.path is not None and model.path.stem.lower().endswith(_VERTICAL)


def load_languages(
    models: Pathish | Sequence[Pathish], device: str, threads: int | None, find: Callable[[Pathish], Path] = find_model
) -> Languages:
    """`models` are paths or language names, as a list or joined by "+"."""
    require_options(device, threads)
    names, languages = model_names(models), Languages()
    excluded = {str(name)[1:] for name in names if is_exclusion(name)}
    paths = [find(name) for name in names if not is_exclusion(name) and name not in excluded]
    if not paths:
        raise failure("+".join(map(str, names)), None, "leaves no model to read with", "Name one without ~.")
    loaded = set()
    for path in paths:  # It grows on the way.
        if os.path.realpath(path) in loaded:
            continue
        loaded.add(os.path.realpath(path))
        languages.models.append(model := load_model(path, device))
        further = [name for name in model.settings.get("tessedit_load_sublangs", "").strip().split("+") if name]
        excluded |= {name[1:] for name in further if name.startswith("~")}
        missing = []
        optional = [] if is_vertical(model) else [path.stem + _VERTICAL]
        for name in (name for name in further + optional if not name.startswith("~") and name not in excluded):
            beside = path.parent / f"{name}.traineddata"
            if found := beside if os.path.isfile(beside) else installed_model(name):  # noqa: PTH113 (never raises)
                paths.append(found)
            elif name not in optional:
                missing.append(name)
        if missing:
            message = f"reads together with {missing[0]!r}, which is not installed"
            advice = f"Put it beside this model, or add +~{missing[0]} to the model's name."
            languages.findings.append(warning(path, None, message, advice))
        if suffix := model.settings.get("user_words_suffix", "").strip():
            words = path.parent / f"{path.stem}.{Path(suffix).name}"
            if os.path.isfile(words):  # noqa: PTH113
                languages.word_lists.append(words)
            else:
                languages.findings.append(warning(words, None, "is missing", f"{path.name} takes words from it."))
        for name in filter(model.settings.get, _IGNORED):
            languages.findings.append(warning(path, None, f"sets {name}, which is ignored", "See --user-words."))
    return languages
