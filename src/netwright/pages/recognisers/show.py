"""`show` and `check` for a PaddleOCR recogniser."""

from pathlib import Path

from netwright.diagnostics.findings import Finding, Pathish, note
from netwright.graph.summary import Description
from netwright.pages.recognisers.paddle import PaddleModel


def describe_model(path: Pathish) -> Description:
    model = PaddleModel(Path(path))
    facts = {
        "file": str(model.path),
        "kind": "a PaddleOCR recogniser",
        "line height": f"{model.height} pixels",
        "characters": f"{len(model.symbols) - 1:,}",
    }
    return Description(facts, [])


def check_model(path: Path) -> list[Finding]:
    message = f"is a PaddleOCR recogniser of {len(PaddleModel(path).symbols) - 1:,} characters"
    return [note(path, None, message, "`netwright ocr read --model` reads with it.")]
