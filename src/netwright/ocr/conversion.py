"""`netwright ocr convert`: a model in another form."""

from dataclasses import dataclass, replace
from pathlib import Path

from netwright.diagnostics.findings import Finding, Pathish, note, warning
from netwright.files.atomic import require_writable
from netwright.formats.tesseract.model import read_model, write_model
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


def convert(model: Pathish, output: Pathish, *, int8: bool = False) -> ConversionResult:
    """Writes a .traineddata or a .lstm file, by the ending of `output`. Only the network changes."""
    source, target, findings = read_model(find_model(model)), Path(output), ending_findings(Path(output))
    if int8:
        recogniser = source.require_recogniser()
        checked(recogniser.network, source.path)
        if recogniser.is_int8:
            findings.append(note(source.path, None, "is an int8 model already", "It is written unchanged."))
        elif any(layer.kind in ("Relu", "Linear") for layer in recogniser.network.walk()):
            message = "has ReLU or linear layers, whose outputs Tesseract cuts off at 1 in an int8 model"
            findings.append(warning(source.path, None, message, "Compare both forms with `ocr eval`; tanh is safe."))
        source = replace(source, recogniser=recogniser.as_int8())
    require_writable(target)
    write_model(source, target)
    return ConversionResult(target, tuple(findings))
