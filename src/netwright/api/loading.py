"""`load`: opens any supported model."""

from netwright.diagnostics.findings import Pathish
from netwright.ocr.model import Model


def load(model: Pathish, *, device: str = "auto", threads: int | None = None) -> Model:
    """`model` is a path, or the name of a language in the tessdata folder. Opening it runs no code of its own."""
    return Model(model, device=device, threads=threads)
