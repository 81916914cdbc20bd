"""`netwright ocr convert`: a model in another form."""

from dataclasses import dataclass, replace
from pathlib import Path

from netwright.diagnostics.findings import Finding, Pathish, note, warning
from netwright.files.outputs import Outputs
from netwright.formats.tesseract.model import Model, model_files, read_model, write_model
from netwright.formats.tesseract.tessdata import find_model
from netwright.ocr.network_check import checked


@dataclass(frozen=True)
class ConversionResult:
    output: Path
    findings: tuple[Finding, ...]


def ending_findings(output: Path) -> list[Finding]:
    if output.suffix in (".traineddata", ".lstm"):
        return []
    return [note(output, None, "does not end in .traineddata", "Tesseract finds it only under that ending.")]


def convert(model: Pathish, output: Pathish, *, int8: bool = False, overwrite: bool = False) -> ConversionResult:
    """Writes a .traineddata or a .lstm file, by the ending of `output`. Only the network changes."""
    path, target = find_model(model), Path(output)
    source = read_model(path)
    outputs = Outputs("ocr convert", overwrite)
    outputs.claim(model_files(target), model_files(path))
    findings = ending_findings(target)
    if int8:
        checked(source.require_recogniser().network, source.path)
        source, int8_findings = in_int8(source)
        findings += int8_findings
    elif target.suffix.lower() == ".lstm" and source.require_recogniser().is_int8:
        source = replace(source, recogniser=source.require_recogniser().as_float())
        advice = "Its weights are written as floats, since lstmtraining takes no others. --int8 keeps them as they are."
        findings.append(note(path, None, "is an int8 model", advice))
    write_model(source, target, outputs)
    return ConversionResult(target, (*findings, *outputs.take_findings()))


def in_int8(model: Model) -> tuple[Model, list[Finding]]:
    recogniser, findings = model.require_recogniser(), []
    if recogniser.is_int8:
        findings.append(note(model.path, None, "is an int8 model already", "It is written unchanged."))
    elif any(layer.kind in ("Relu", "Linear") for layer in recogniser.network.walk()):
        message = "has ReLU or linear layers, whose outputs Tesseract cuts off at 1 in an int8 model"
        findings.append(warning(model.path, None, message, "Compare both forms with `ocr eval`; tanh is safe."))
    return replace(model, recogniser=recogniser.as_int8()), findings
