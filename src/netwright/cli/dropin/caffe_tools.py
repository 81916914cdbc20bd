"""Caffe's convert_imageset, compute_image_mean and extract_features."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from netwright.cli.caffe import listed, log
from netwright.cli.dropin.caffe import choose_gpus
from netwright.cli.dropin.flags import Flags, Kind, exit_status, parse
from netwright.cli.streams import to_stderr
from netwright.diagnostics.findings import failure
from netwright.formats.caffe.data.records import LONGEST_SIDE
from netwright.vision import databases

_COMMON: dict[str, Kind] = dict.fromkeys(("help", "h", "logtostderr", "alsologtostderr"), bool)
_CONVERSION: dict[str, Kind] = {
    **dict.fromkeys(("gray", "shuffle", "check_size", "encoded"), bool),
    **dict.fromkeys(("resize_height", "resize_width"), int),
    **dict.fromkeys(("backend", "encode_type"), str),
}
_USAGES = {
    "convert_imageset": "[--gray] [--shuffle] [--resize_height H --resize_width W] [--check_size] [--encoded] "
    "[--encode_type png|jpg] ROOTFOLDER/ LISTFILE DB_NAME",
    "compute_image_mean": "INPUT_DB [OUTPUT_FILE]",
    "extract_features": "WEIGHTS PROTOTXT BLOB[,BLOB...] DB[,DB...] BATCHES lmdb [CPU | GPU [DEVICE_ID]]",
}


def main(name: str, arguments: Sequence[str]) -> int:
    def run() -> int:
        job, kinds, word_counts = _TOOLS[name]
        words, flags = parse(arguments, _COMMON | kinds)
        wants_help = flags.get("help") or flags.get("h")
        if wants_help or len(words) not in word_counts:
            to_stderr(f"usage: {name} {_USAGES[name]}")
            return 0 if wants_help else 1
        _require_lmdb(flags.get("backend", "lmdb"))
        job(words, flags)
        return 0

    return exit_status(run, log)


def _require_lmdb(backend: str) -> None:
    if backend != "lmdb":
        raise failure(None, None, f"the backend {backend} is not supported", "Give lmdb, here and in the Data layer.")


def _convert_imageset(words: Sequence[str], flags: Flags) -> None:
    size = max(flags.get("resize_height", 0), 0), max(flags.get("resize_width", 0), 0)
    if any(size) and not 0 < min(size) <= max(size) <= LONGEST_SIDE:
        advice = f"Give both --resize_height and --resize_width, from 1 to {LONGEST_SIDE:,}, or neither."
        raise failure(None, None, "there is no usable size to scale to", advice)
    conversion = databases.Conversion(
        is_colour=not flags.get("gray"),
        size=size if any(size) else None,
        encoding=flags.get("encode_type", "" if flags.get("encoded") else None),
        shuffles=flags.get("shuffle", False),
        checks_size=flags.get("check_size", False),
    )
    databases.convert_images(words[0], Path(words[1]), Path(words[2]), conversion, log)


def _compute_image_mean(words: Sequence[str], flags: Flags) -> None:
    databases.compute_mean(Path(words[0]), Path(words[1]) if words[1:] else None, log)


def _extract_features(words: Sequence[str], flags: Flags) -> None:
    weights, model, blob_list, database_list, batches, backend, *device = words
    blobs, paths = listed([blob_list]), list(map(Path, listed([database_list])))
    _require_lmdb(backend)
    if len(blobs) != len(paths) or len({path.absolute() for path in paths}) < len(paths):
        raise failure(None, None, "the blobs and the databases do not pair up", "Name one database for each blob.")
    if not re.fullmatch(r"0*[1-9][0-9]{0,9}", batches):
        raise failure(None, None, f"the number of batches is {batches}", "Give a whole number above 0.")
    if not (chosen := re.fullmatch(r"(?:CPU|(GPU))?(?: ([0-9]{1,3}))?", " ".join(device))):
        raise failure(None, None, f"the device is {' '.join(device)}", "Give CPU, or GPU and its number.")
    engine = choose_gpus({"gpu": chosen[2] or "0"})[0] if chosen[1] else "cpu"
    databases.extract_features(Path(weights), Path(model), blobs, paths, int(batches), engine, log)
    log("Successfully extracted the features!")


# Each tool's job, its own flags, and the numbers of other words that it takes.
_TOOLS: dict[str, tuple[Callable[[Sequence[str], Flags], None], dict[str, Kind], tuple[int, ...]]] = {
    "convert_imageset": (_convert_imageset, _CONVERSION, (3,)),
    "compute_image_mean": (_compute_image_mean, {"backend": str}, (1, 2)),
    "extract_features": (_extract_features, {}, (6, 7, 8)),
}
