"""`lstmtraining --stop_training` and `--debug_network`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import Finding
from netwright.files.outputs import ALWAYS_REPLACE
from netwright.formats.tesseract.model import model_files
from netwright.formats.tesseract.naming import spec_of
from netwright.ocr.conversion import in_int8
from netwright.ocr.lstmtraining.starter import Saved, packed, read_starter
from netwright.ocr.network_check import checked


def finish(checkpoint: Path, starter: Path, output: Path, int8: bool) -> list[Finding]:
    ALWAYS_REPLACE.claim([output], [*model_files(checkpoint), starter])
    model, findings = packed(Saved.read(checkpoint), read_starter(starter)), list[Finding]()
    checked(model.require_recogniser().network, checkpoint)
    if int8:
        model, findings = in_int8(model)
    ALWAYS_REPLACE.write(output, model.to_bytes())
    return findings


def weight_statistics(checkpoint: Path) -> Iterator[str]:
    for layer in Saved.read(checkpoint).recogniser.network.walk():
        for index, matrix in enumerate(layer.matrices):
            sizes = np.abs(matrix.values())
            median, high, largest = np.percentile(sizes, (50, 99, 100))
            spread = f"median size {median:.3g}, 99th percentile {high:.3g}, largest {largest:.3g}"
            yield f"{spec_of(layer)}, matrix {index}: {sizes.size:,} weights, {spread}"
