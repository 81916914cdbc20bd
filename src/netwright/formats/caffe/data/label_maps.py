"""Images with their label maps: SegNet's DenseImageData, HED's ImageLabelmapData and DeepLab's ImageSegData."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Finding, error, failure
from netwright.files.reading import read_bytes
from netwright.formats.caffe.data.records import (
    LONGEST_SIDE,
    MAX_IMAGE_BYTES,
    Records,
    Sample,
    labelled_images,
    root_prefix,
    scaled_size,
)
from netwright.formats.caffe.data.source import listed
from netwright.formats.caffe.data.transform import decoded, image_block
from netwright.formats.caffe.definition import LayerDefinition
from netwright.formats.caffe.paths import exists
from netwright.formats.caffe.schema import choice
from netwright.graph.sizes import describe

_LARGEST_SCALE_FACTOR = 16
_LONGEST_LINE = 8192  # two paths


def crop_size(definition: LayerDefinition) -> tuple[int, int] | None:
    """The height and width, from whichever of the forks' settings gives them."""
    dense, transform = definition.message.dense_image_data_param, definition.message.transform_param
    sizes = {(block.crop_height, block.crop_width) for block in (dense, transform)} | {(transform.crop_size,) * 2}
    sizes.discard((0, 0))
    if len(sizes) > 1 or not all(0 < side <= LONGEST_SIDE for size in sizes for side in size):
        advice = f"Give either crop_size, or both crop_height and crop_width, from 1 to {LONGEST_SIDE:,}."
        raise definition.failure("has no usable size to crop to", advice)
    return next(iter(sizes), None)


class LabelMapSource(Records):
    """An image and its labels are scaled, cropped and mirrored together. DeepLab's third top has the image's size."""

    def __init__(self, definition: LayerDefinition, seed: int, is_training: bool) -> None:
        block, message = image_block(definition), definition.message
        super().__init__(definition, seed, is_training, block)
        self._settings = settings = getattr(message, block)
        self.is_shuffled, self._root = settings.shuffle, root_prefix(settings.root_folder)
        self._size, self._crop = scaled_size(definition, block), crop_size(definition)
        self._crops = self._crop is not None
        # SegNet's own crop is random in testing too.
        self._crops_at_random = is_training or bool(message.dense_image_data_param.crop_height)
        self._mirrors = message.transform_param.mirror or message.dense_image_data_param.mirror
        self._scale_factors = list(message.transform_param.scale_factors)
        self._label_divisor = message.dense_image_data_param.label_divide_factor
        if not self._label_divisor or not all(0 < factor <= _LARGEST_SCALE_FACTOR for factor in self._scale_factors):
            advice = f"Give scale_factors above 0 and up to {_LARGEST_SCALE_FACTOR}, and a label_divide_factor above 0."
            raise definition.failure("has a factor that it cannot use", advice)
        # The label is a file's name, or one class for all pixels.
        self._lines: list[tuple[str, str | int]] = []
        self._read_list(self._existing(block))

    def __len__(self) -> int:
        return len(self._lines)

    def data_files(self) -> Iterator[Path]:
        return (Path(self._root + name) for line in self._lines for name in line if isinstance(name, str))

    def _read_list(self, listing: Path) -> None:
        labels = choice(self._settings, "label_type") if self.definition.type == "ImageSegData" else "PIXEL"
        if labels == "IMAGE":
            images, self.faults = labelled_images(listing)
            self._lines += images
            return
        for number, line in listed(listing):
            if labels == "NONE":
                name = line if exists(self._root + line) else line.split()[0]
                self._lines.append((name, self._settings.ignore_label))
            elif isinstance(pair := self._pair(line, listing, number), Finding):
                self.faults.append(pair)
            else:
                self._lines.append(pair)
        if not self._lines and not self.faults:
            raise failure(listing, None, "lists no images", "List an image and its label map on each line.")

    def _pair(self, line: str, listing: Path, number: int) -> tuple[str, str] | Finding:
        """Names may have spaces, if only one place to part them gives two files."""
        gaps = re.finditer(r"\s+", line) if len(line) <= _LONGEST_LINE else ()
        pairs = [(line[: gap.start()], line[gap.end() :]) for gap in gaps]
        if len(pairs) > 1:
            pairs = [pair for pair in pairs if all(exists(self._root + name) for name in pair)]
        if len(pairs) == 1:
            return pairs[0]
        advice = "Write the image's name, a space, and the name of its label map."
        return error(listing, f"line {number}", "does not name two files on this line", advice)

    def _where(self, index: int) -> tuple[Path, str | None]:
        """The label map, since nearly every fault in the values is one of the labels."""
        image, labels = self._lines[index]
        return Path(self._root + (labels if isinstance(labels, str) else image)), None

    def _record(self, index: int) -> Sample:
        name, labels = self._lines[index]
        path = Path(self._root + name)
        image = decoded(read_bytes(path, MAX_IMAGE_BYTES), self._settings.is_color, path)
        if isinstance(labels, int):
            return image, np.full((1, *image.shape[1:]), labels, np.float32)
        label_path = Path(self._root + labels)
        data = read_bytes(label_path, MAX_IMAGE_BYTES)
        label_map = decoded(data, False, label_path) if self._has_edges else _classes(data, label_path)
        if label_map.shape[1:] != image.shape[1:] and not self._size:
            sizes = f"{describe(label_map.shape[1:])}, and {path} is {describe(image.shape[1:])}"
            message = f"is not of its image's size: {sizes}"
            raise failure(label_path, None, message, "Check that the two belong together, and are turned alike.")
        return image, label_map

    @property
    def _has_edges(self) -> bool:
        """HED's maps are grey pictures, in which the brighter half is an edge."""
        return self.definition.type == "ImageLabelmapData"

    def _transformed(self, record: Sample, random: np.random.Generator, index: int) -> Sample:
        (image, labels), path = record, Path(self._root + self._lines[index][0])
        stored_size = image.shape[1:]
        if self._size:
            image, labels = _resized(image, self._size, True), _resized(labels, self._size, self._has_edges)
        image = self._transform.normalised(image, path)
        labels = (labels > 127 if self._has_edges else labels).astype(np.float32)
        if self._scale_factors:
            factor = random.choice(self._scale_factors)
            size = [max(int(side * factor), 1) for side in image.shape[1:]]
            image, labels = _resized(image, size, True), _resized(labels, size, False)
        if self._crop:
            image, labels = self._cropped(image, labels, self._crop, random, path)
        labels = _resized(labels, [max(side // self._label_divisor, 1) for side in labels.shape[1:]], False)
        if self._mirrors and random.integers(2):
            image, labels = image[:, :, ::-1], labels[:, :, ::-1]
        return image, labels, np.minimum(stored_size, image.shape[1:]).reshape(1, 1, 2)

    def _cropped(
        self, image: NDArray[Any], labels: NDArray[Any], size: tuple[int, int], random: np.random.Generator, path: Path
    ) -> Sample:
        missing = np.maximum(np.subtract(size, image.shape[1:]), 0)
        if missing.any():
            if self.definition.type != "ImageSegData":
                raise failure(path, None, f"is smaller than the crop of {describe(size)}", "Scale it up, or crop less.")
            # DeepLab fills up with the mean, which is 0 by now.
            margins = [(0, 0), (0, missing[0]), (0, missing[1])]
            image, labels = np.pad(image, margins), np.pad(labels, margins, constant_values=self._settings.ignore_label)
        spare = np.subtract(image.shape[1:], size)
        top, left = random.integers(spare + 1) if self._crops_at_random else spare // 2
        window = np.s_[:, top : top + size[0], left : left + size[1]]
        return image[window], labels[window]


def _classes(data: bytes, path: Path) -> NDArray[Any]:
    """(1, height, width). The forks read every map as 8-bit grey, which garbles 16 bits and a palette of colours."""
    planes = decoded(data, None, path)[:3]
    if (planes == planes[0]).all():
        return planes[:1]
    from netwright.imaging.decoding import decoding, open_image

    with decoding(path), open_image(io.BytesIO(data)) as picture:
        if picture.mode == "P":
            return np.array(picture)[None]
    raise failure(path, None, "has colours, not class numbers", "Save each pixel's class as a grey or palette PNG.")


def _resized(planes: NDArray[Any], size: Any, smoothly: bool) -> NDArray[Any]:
    import cv2

    if planes.shape[1:] == tuple(size):
        return planes
    method = cv2.INTER_LINEAR if smoothly else cv2.INTER_NEAREST
    return np.stack([cv2.resize(plane, (size[1], size[0]), interpolation=method) for plane in planes])
