"""`caffe run`: a forward pass from files to a file."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, Place, failure, note, warning
from netwright.files.binary import DAMAGED
from netwright.files.outputs import Outputs, refuse_inputs
from netwright.files.reading import read_bytes, read_head
from netwright.formats.caffe.blobs import read_blob
from netwright.formats.caffe.data.records import MAX_IMAGE_BYTES
from netwright.formats.caffe.data.transform import decoded
from netwright.formats.caffe.deployment import declared_inputs
from netwright.formats.caffe.layer import MAX_VALUES, Sizes
from netwright.formats.caffe.paths import exists
from netwright.formats.caffe.users_code import UsersCode
from netwright.graph.model import Array
from netwright.graph.sizes import describe
from netwright.vision.batches import shapes_of
from netwright.vision.kinds import kind_of
from netwright.vision.load import open_net, weight_files
from netwright.vision.model import Excerpt, Predictor
from netwright.vision.network import first_error, misfit


@dataclass(frozen=True)
class Preparation:
    """(value - mean) * scale. `mean` is numbers with commas, or a file. Images are scaled to `size`: height, width."""

    mean: str | None = None
    scale: float = 1.0
    size: tuple[int, int] | None = None


def run_files(
    model: Path,
    weights: Sequence[Path],
    inputs: Sequence[str],
    output: Path,
    blobs: Sequence[str],
    preparation: Preparation,
    code: UsersCode,
    device: str,
    threads: int | None,
    overwrite: bool = False,
) -> tuple[dict[str, Array], list[Finding]]:
    """`inputs` are `[NAME=]FILE`. The files of one name are a batch."""
    excerpt = Excerpt.of(open_net(model), blobs, code)
    files, declared = _by_name(inputs, excerpt.inputs), declared_inputs(excerpt.definition)
    excerpt.require_inputs(list(files))
    outputs, named = Outputs("caffe run", overwrite), chain([model, preparation.mean], *files.values())
    outputs.claim([output], chain(named, weight_files(excerpt.definition, weights)))
    findings: list[Finding] = []
    arrays = {name: _batch(paths, declared.get(name), preparation, findings) for name, paths in files.items()}
    predictor = Predictor(excerpt, weights, shapes_of(arrays), device, threads)
    refuse_inputs([output], predictor.network.input_files())  # users' modules are known only now
    _require_fit(predictor, arrays, files, declared)
    results = predictor(arrays)
    for name in (name for name, values in results.items() if not np.isfinite(values).all()):
        advice = "Check the range of the input, and --mean and --scale."
        findings.append(warning(output, None, f'"{name}" has values that are NaN or infinite', advice))
    # Not `savez`, whose own arguments a blob may be named after.
    with outputs.replacing(output) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, values in results.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values)
    return results, list(dict.fromkeys([*predictor.findings, *findings, *outputs.take_findings()]))


def _by_name(arguments: Sequence[str], names: Sequence[str]) -> dict[str, list[Path]]:
    """A file without a name belongs to the name before it, or to the net's first input."""
    files: dict[str, list[Path]] = {}
    name = names[0] if names else ""
    for text in arguments:
        if "=" in text and not exists(text):
            name, _, text = text.partition("=")
        files.setdefault(name, []).append(Path(text))
    return files


def _batch(files: Sequence[Path], declared: Sizes | None, preparation: Preparation, findings: list[Finding]) -> Array:
    pieces = [_read(path, declared, preparation.size) for path in files]
    for path, piece in zip(files[1:], pieces[1:], strict=True):
        if piece.shape[1:] != pieces[0].shape[1:]:
            message = f"is {describe(piece.shape[1:])}, but {files[0]} is {describe(pieces[0].shape[1:])}"
            raise failure(path, None, message, "A batch has one size. Give --size for images, or run each on its own.")
    values = np.concatenate(pieces)
    if preparation.mean is not None:
        values -= _mean(preparation.mean, values.shape[1:], findings)
    return values * np.float32(preparation.scale)


def _read(path: Path, declared: Sizes | None, size: tuple[int, int] | None) -> Array:
    if kind_of(path) in ("hdf5", "hdf5 list", "lmdb"):
        raise failure(path, None, "is data for a data layer", "Give .npy files or images, or use `caffe test`.")
    if path.suffix.lower() != ".npy" and not read_head(path).startswith(np.lib.format.MAGIC_PREFIX):
        is_colour = not declared or declared[1:2] != (1,)
        return decoded(read_bytes(path, MAX_IMAGE_BYTES), is_colour, path, size=size)[None].astype(np.float32)
    values = _read_array(path)
    if size and values.shape[-2:] != size:
        advice = "--size only scales images. Leave it out."
        raise failure(path, None, f"is an array of {describe(values.shape)}", advice)
    return values[None] if values.ndim == len(declared or (0,)) - 1 else values


def _read_array(path: Path) -> Array:
    if not read_head(path):
        read_bytes(path, 0)  # which says why, unless it is empty
    try:
        stored = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError, OverflowError, SyntaxError) as problem:
        raise failure(path, None, f"is not a .npy file of numbers: {problem}", DAMAGED) from None
    if stored.dtype.kind not in "fiub" or not 0 < stored.size <= MAX_VALUES:
        message = f"holds {describe(stored.shape) or 1} of {stored.dtype}"
        raise failure(path, None, message, f"Save 1 to {MAX_VALUES:,} real numbers.")
    with np.errstate(over="ignore"):
        values = np.array(stored, np.float32, order="C")
    if not np.isfinite(values).all():
        at = list(map(int, np.unravel_index(np.isfinite(values).argmin(), values.shape)))
        raise failure(path, f"index {at}", "has a value that is NaN or infinite", "Mend the array.")
    return values


def _mean(text: str, sample: Sizes, findings: list[Finding]) -> Array:
    """Shaped to be subtracted from a sample."""
    if re.fullmatch(r"(?:[,\s]*+[+-]?(?:\d++\.?\d*+|\.\d++))+[,\s]*", text):
        source, mean = "--mean", np.array(re.findall(r"[+-]?[\d.]+", text), np.float32)
    else:
        source, path = text, Path(text)
        mean = _read_array(path) if path.suffix.lower() == ".npy" else read_blob(path)
        mean = mean[0] if mean.ndim > len(sample) and len(mean) == 1 else np.atleast_1d(mean)
    if mean.shape == sample:
        return mean
    if len(mean) not in (1, *sample[:1]):
        message = f"has a mean for {len(mean)} channels, but a sample is {describe(sample)}"
        raise failure(source, None, message, "Give one number for each channel, in the order B, G, R.")
    if mean.size > len(mean):
        message = f"is {describe(mean.shape)} and a sample {describe(sample)}, so each channel's average is subtracted"
        findings.append(note(source, None, message, "To subtract it pixel by pixel, give its --size."))
    return mean.reshape(len(mean), -1).mean(1).reshape(-1, *[1] * (len(sample) - 1))


def _require_fit(
    predictor: Predictor, arrays: Mapping[str, Array], files: Mapping[str, list[Path]], declared: Mapping[str, Sizes]
) -> None:
    try:
        predictor.network.form(shapes := shapes_of(arrays))
    except NetwrightError as problem:
        name = next(name for name in shapes if shapes[name] != declared.get(name))
        path, shape = files[name][0], declared.get(name, ())
        found = misfit(first_error(problem), Place(str(path)), shapes)
        if len(shape) == 4 and path.suffix.lower() != ".npy":
            found = replace(found, advice=f"To scale it to the net's own size, add --size {shape[2]}x{shape[3]}.")
        raise NetwrightError(found) from None
