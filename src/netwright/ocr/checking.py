"""`check` for specs, models and lines: each alone, and against each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, counted, error, note, warning
from netwright.files.reading import read_head
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.checkpoint import read_trainer
from netwright.formats.tesseract.model import Model, read_model
from netwright.ocr.data import validate
from netwright.ocr.data.cache import LineCache, without_pixels
from netwright.ocr.data.scanning import file_sources, looks_like_list
from netwright.ocr.dictionary import carried_dictionaries
from netwright.ocr.geometry import Geometry
from netwright.ocr.initial_network import Start
from netwright.ocr.network_check import checked


@dataclass(frozen=True)
class Request:
    """`held_out` is empty unless the user said which data is for evaluation."""

    models: Sequence[Path]
    data: Sequence[Path]
    held_out: Sequence[Path] = ()
    spec: str | None = None
    append_index: int | None = None
    threads: int | None = None


def check_ocr(request: Request) -> list[Finding]:
    findings: list[Finding] = []
    models = [model for path in request.models if (model := _check_model(path, request, findings))]
    findings += _mismatched_models(models)
    data = [*request.data, *request.held_out]
    with without_pixels(data, request.threads) as (cache, problems):
        findings += [finding for problem in problems for finding in problem.findings]
        characters = validate.characters_of(cache)
        geometry, alphabet = _check_network(request, models, characters, findings)
        for model in models:
            if model.alphabet:
                findings += validate.added_characters(model.alphabet, characters, model.path)
                findings += validate.lacking_characters(cache, model.alphabet).findings("warning")
        if data:
            findings += _check_lines(cache, request, geometry, alphabet, bool(problems))
    findings += [finding for path in data if (finding := _windows_list(path))]
    return list(dict.fromkeys(findings))


def _check_model(path: Path, request: Request, findings: list[Finding]) -> Model | None:
    try:
        model = read_model(path)
        if model.alphabet:
            carried_dictionaries(model.parts, model.alphabet, path)
        # A starter is as it should be when there is something to train with it.
        if model.alphabet and not model.recogniser and (request.spec or request.data or len(request.models) > 1):
            advice = "Tesseract cannot read with it. Training --from it keeps its characters and dictionaries."
            findings.append(note(path, None, "is a starter: it has a character set but no network", advice))
        else:
            recogniser = model.require_recogniser()
            findings += checked(recogniser.network, path)[1]
            read_trainer(recogniser, path, to_the_end=True)
            if recogniser.is_int8:
                advice = "netwright can train from it; lstmtraining cannot. A float model is the better start."
                findings.append(note(path, None, "is an int8 model", advice))
        if not model.alphabet:
            advice = "It cannot read on its own. Use the .traineddata file that it belongs to."
            findings.append(note(path, None, "has a network but no character set", advice))
    except NetwrightError as problem:
        findings += problem.findings
        return None
    return model


def _mismatched_models(models: Sequence[Model]) -> list[Finding]:
    """A lone network is checked against the character sets that it might be packed with."""
    findings = []
    for lone in (model for model in models if model.recogniser and model.path and model.path.suffix != ".traineddata"):
        assert lone.recogniser is not None
        outputs = lone.recogniser.network.last.outputs
        for other in models:
            if not other.alphabet or other is lone:
                continue
            characters = other.alphabet.unicharset.to_bytes()
            differs = lone.alphabet is not None and lone.alphabet.unicharset.to_bytes() != characters
            if differs or (outputs, lone.recogniser.null) != (other.alphabet.classes, other.alphabet.null):
                message = f"was not trained with the character set of {other.path}"
                if outputs != other.alphabet.classes:
                    message += f": it has {outputs} outputs, and that has {other.alphabet.classes}"
                advice = "Train --from the .traineddata file that this network came from; new characters are added."
                findings.append(warning(lone.path, None, message, advice))
    return findings


def _check_network(
    request: Request, models: Sequence[Model], characters: set[str], findings: list[Finding]
) -> tuple[Geometry, Alphabet]:
    """The network that `ocr train` would use with these arguments; the default one if that has an error."""
    model = next((model for model in models if model.recogniser), models[0] if models else None)
    if model and model.recogniser and request.spec and request.append_index is None:
        advice = "Training takes one of the two. To put the spec on top of the model's layers, add --append-index."
        findings.append(warning(model.path, None, "has a network of its own, which --spec does not change", advice))
        model = None
    try:
        start = Start.of(model, request.spec, request.append_index).network_for(characters, seed=0)
        findings += start.findings
    except NetwrightError as problem:
        findings += problem.findings
        start = Start.of(None, None, None).network_for(characters, seed=0)
    return Geometry.of(start.lowered), start.alphabet


def _check_lines(
    cache: LineCache, request: Request, geometry: Geometry, alphabet: Alphabet, failed: bool
) -> list[Finding]:
    lines = validate.check_lines(cache, geometry, alphabet, len(request.data))
    _, in_both = validate.lines_in_both(cache, len(request.data) if request.held_out else None)
    findings = lines.bad.findings("error") + lines.doubtful.findings("warning") + in_both.findings("warning")
    usable = len(lines.training) + len(lines.evaluation)
    if not usable and not failed:
        return [*findings, error(next(iter(request.data), None), None, "has no usable line", "Mend the faults above.")]
    message = (
        f"{counted(usable, 'usable line')} and {len(lines.bad):,} bad; the network gets {alphabet.classes} classes"
    )
    if lines.bad_in_training > len(lines.training):
        advice = "Most are bad, so `ocr train` would refuse them."
    else:
        advice = "`ocr train` skips the bad ones." if lines.bad else "`ocr train` can use them all."
    return [*findings, note(None, None, message, advice)] if usable else findings


def _windows_list(path: Path) -> Finding | None:
    try:
        is_list = path.is_file() and not file_sources(path) and looks_like_list(path, read_head(path))
        if is_list and b"\r\n" in read_head(path):
            advice = "netwright reads it; lstmtraining would find none of its files."
            return note(path, None, "has CRLF line ends", advice)
    except (OSError, NetwrightError):
        pass  # scanning it has said why
    return None
