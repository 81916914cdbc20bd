"""A PAGE or ALTO file as a page whose lines are known."""

import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import failure, warning
from netwright.ocr.data.page_and_alto import read_layout
from netwright.ocr.data.pages import MAX_COVERAGE, NO_OUTLINE, OFF_THE_PAGE, OVERLAPPING, Page, page_source
from netwright.pages.input.image import ImageFile, Scan


class LayoutFile:
    def __init__(self, path: Path) -> None:
        source = page_source(path)
        if source is None:
            raise failure(path, None, "is XML, but neither PAGE nor ALTO", "Name the page's image instead.")
        self._layout = read_layout(path)  # It raises whatever made the source a bad one.
        assert isinstance(source, Page)
        if not source.image:
            message = f"its image {source.header.image_name or path.stem!r} was not found"
            raise failure(path, None, message, "Put it beside the XML file, or one folder above.")
        self._source, self._image = source, source.image
        with closing(ImageFile(source.image)) as image:
            self.sizes = image.sizes[:1]

    def scan(self, index: int) -> Scan:
        with closing(ImageFile(self._image)) as image:
            if len(image.sizes) > 1:
                raise failure(self._image, None, "holds more than one page", "Save each as a file of its own.")
            scan = image.scan(0)
        zoom, size = self._source.zoom(self._layout, scan.pixels), scan.pixels.shape[1::-1]
        regions, findings, area = [], [], 0.0
        if not self._layout.lines:
            advice = "If the page has text, name its image instead, to have its lines found."
            findings.append(warning(self._source.path, None, "has no TextLine, so nothing was read", advice))
        numbers, line_numbers = {line.position: number for number, line in enumerate(self._layout.lines, 1)}, []
        for lines in self._layout.regions:
            region = []
            for line in lines:
                points = np.array(line.outline.points if line.outline else [(0, 0)]) * zoom
                if len(points) == 2:
                    points = np.column_stack([points[[0, 1, 1, 0], 0], points[[0, 0, 1, 1], 1]])
                points = points.clip(0, size)
                if np.ptp(points, axis=0).min() < 1:
                    fault = OFF_THE_PAGE if line.outline else NO_OUTLINE
                    findings.append(warning(self._source.path, line.position, fault.message, fault.advice))
                else:
                    region.append(points)
                    line_numbers.append(numbers[line.position])
                    area += np.ptp(points, axis=0).prod()
            regions.append(region)
        if area > MAX_COVERAGE * math.prod(size):
            raise failure(self._source.path, None, OVERLAPPING.message, OVERLAPPING.advice)
        return replace(scan, regions=regions, findings=tuple(findings), line_numbers=tuple(line_numbers))

    def close(self) -> None:
        pass
