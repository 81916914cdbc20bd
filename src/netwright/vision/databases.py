"""LMDB databases of images and features: the jobs of convert_imageset, compute_image_mean and extract_features."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Finding, NetwrightError, counted, failure, missing_extra, warning
from netwright.files.atomic import unwritable
from netwright.files.outputs import ALWAYS_REPLACE
from netwright.files.parallel import parallel_map
from netwright.files.reading import read_bytes
from netwright.formats.caffe.data.records import MAX_IMAGE_BYTES, LmdbSource, labelled_images, root_prefix
from netwright.formats.caffe.data.source import Block, gathered
from netwright.formats.caffe.data.transform import decoded
from netwright.formats.caffe.definition import net_of_one_layer
from netwright.formats.caffe.deployment import needed_for
from netwright.formats.caffe.schema import MESSAGES, TEST, Message
from netwright.formats.caffe.users_code import UsersCode
from netwright.graph.sizes import describe
from netwright.vision.batches import run_batch
from netwright.vision.evaluation import checked_batch
from netwright.vision.inference import inference_engine
from netwright.vision.load import open_net
from netwright.vision.model import trained_weights
from netwright.vision.network import Network

Report = Callable[[str | Finding], None]
_RECORDS_IN_A_LOG_LINE = 1000
_BYTES_IN_A_TRANSACTION = 32 << 20
_LONGEST_KEY = 511  # LMDB's limit


@dataclass(frozen=True)
class Conversion:
    """`size` is (height, width). `encoding` is a format such as png, "" for each file's own, or None for raw pixels."""

    is_colour: bool = True
    size: tuple[int, int] | None = None
    encoding: str | None = None
    shuffles: bool = False
    checks_size: bool = False


def convert_images(root: str, listing: Path, database: Path, conversion: Conversion, report: Report) -> None:
    """As in Caffe, an image that cannot be read is left out with a warning."""
    images, faults = labelled_images(listing)
    if faults:
        raise NetwrightError(*gathered(faults))
    if conversion.shuffles:
        # Always alike, so that two lists of the same length stay in step.
        images = [images[index] for index in np.random.default_rng(0).permutation(len(images))]
    report(f"A total of {len(images)} images.")
    prefix, shapes, written = root_prefix(root), list[tuple[int, ...]](), 0

    def converted(image: tuple[str, int]) -> tuple[Message, tuple[int, ...]] | Finding:
        path = Path(prefix + image[0])
        try:
            data = read_bytes(path, MAX_IMAGE_BYTES)
            pixels = decoded(data, conversion.is_colour, path, size=conversion.size)
        except NetwrightError as problem:
            return replace(problem.findings[0], severity="warning")
        return _image_datum(data, pixels, path, image[1], conversion), pixels.shape

    with _new_database(database) as writer:
        for number, ((name, _), result) in enumerate(zip(images, parallel_map(converted, images, None), strict=True)):
            if isinstance(result, Finding):
                report(result)
                continue
            datum, shape = result
            shapes = shapes or [shape]
            if conversion.checks_size and shape != shapes[0]:
                message = f"is {describe(shape)}, but the first image is {describe(shapes[0])}"
                raise failure(prefix + name, None, message, "Give --resize_height and --resize_width.")
            writer.put(f"{number:08}_{name}", datum)
            written += 1
            if written % _RECORDS_IN_A_LOG_LINE == 0:
                report(f"Processed {written} files.")
        if not written:
            raise failure(listing, None, "lists no image that can be read", "Check the root folder.")
    if written % _RECORDS_IN_A_LOG_LINE:
        report(f"Processed {written} files.")
    if left_out := len(images) - written:
        report(warning(database, None, f"lacks {counted(left_out, 'image')} of the list", "See the warnings above."))


def _image_datum(data: bytes, pixels: NDArray[Any], path: Path, label: int, conversion: Conversion) -> Message:
    import cv2

    if conversion.encoding is None:
        channels, height, width = pixels.shape
        sizes = {"channels": channels, "height": height, "width": width}
        return MESSAGES["Datum"](**sizes, data=pixels.tobytes(), label=label, encoded=False)
    own = path.suffix[1:].lower().replace("jpeg", "jpg")
    encoding = conversion.encoding.lower().lstrip(".").replace("jpeg", "jpg") or own
    # Encoding a JPEG again would lose quality.
    is_unchanged = encoding == own and not conversion.size and np.array_equal(decoded(data, None, path), pixels)
    if not is_unchanged:
        if not cv2.haveImageWriter(f".{encoding}"):
            raise failure(path, None, f'cannot be encoded as "{encoding}"', "Give --encode_type png or jpg.")
        data = cv2.imencode(f".{encoding}", pixels.transpose(1, 2, 0))[1].tobytes()
    return MESSAGES["Datum"](data=data, label=label, encoded=True)


def compute_mean(database: Path, output: Path | None, report: Report) -> None:
    net = net_of_one_layer(database, type="Data", top=["data"], data_param={"source": str(database), "batch_size": 1})
    source = LmdbSource(net.layers[0], 0, is_training=False)
    ALWAYS_REPLACE.claim([output] if output else [], source.data_files())
    total = np.zeros(source.first_shapes()[0][1:])
    for block in source.scan(None):
        if not isinstance(block, Block):
            raise NetwrightError(block)
        if (shape := block.rows[0].shape[1:]) != total.shape:
            place, message = block.place(0), f"is {describe(shape)}, but the first image is {describe(total.shape)}"
            raise failure(place.path, place.position, message, "Make the database with images of one size.")
        total += block.rows[0].sum(0, dtype=float)
    mean = total / len(source)
    report(f"Processed {len(source)} files.")
    if output:
        sizes = dict(zip(("channels", "height", "width"), mean.shape, strict=True))
        report(f"Write to {output}")
        ALWAYS_REPLACE.write(output, MESSAGES["BlobProto"](num=1, **sizes, data=mean.ravel()).SerializeToString())
    report(f"Number of channels: {len(mean)}")
    for channel, plane in enumerate(mean):
        report(f"mean_value channel [{channel}]: {plane.mean():g}")


def extract_features(
    weights: Path,
    model: Path,
    blobs: Sequence[str],
    databases: Sequence[Path],
    batches: int,
    device: str,
    report: Report,
) -> None:
    """Each blob goes into its own database, with a Datum of floats for each sample."""
    whole = open_net(model)
    definition, _ = needed_for(whole, whole.state(TEST), blobs)
    network = Network(definition, whole.state(TEST), UsersCode())
    network.require_data()
    for layer in (layer for layer in definition.layers if layer.type == "Input"):
        raise layer.failure("has no data of its own", "Use a Data or ImageData layer, or `netwright caffe run`.")
    values, findings = trained_weights(network, [weights])
    for finding in findings:
        report(finding)
    engine, wanted = inference_engine(network, values, device, None), [network.first.blobs[name] for name in blobs]
    carried: dict[str, Any] = {}
    with ExitStack() as stack:
        writers = [stack.enter_context(_new_database(path)) for path in databases]
        for number in range(batches):
            if len(parts := checked_batch(network, number)) > 1:
                message = f"has samples of different sizes in batch {number}, whose order would be lost"
                raise failure(model, None, message, "Give the data layer a batch_size of 1.")
            result = run_batch(network, engine, parts, wanted, carried)
            carried = {name: result.updates[name] for name in network.first.notes.carried}
            for writer, value in zip(writers, wanted, strict=True):
                for features in np.atleast_1d(result.whole(value)):
                    writer.put(f"{writer.count:010}", _feature_datum(features))
    for name, writer in zip(blobs, writers, strict=True):
        report(f"Extracted features of {writer.count} query images for feature blob {name}")


def _feature_datum(features: NDArray[Any]) -> Message:
    channels, height = (*features.shape, 1, 1)[:2]
    width = features.size // (channels * height)
    return MESSAGES["Datum"](channels=channels, height=height, width=width, float_data=features.ravel().tolist())


class _Writer:
    def __init__(self, environment: Any) -> None:
        self._environment = environment
        self._waiting: list[tuple[bytes, bytes]] = []
        self._waiting_bytes = self.count = 0

    def put(self, key: str, datum: Message) -> None:
        self._waiting.append((key.encode()[:_LONGEST_KEY], datum.SerializeToString()))
        self._waiting_bytes += sum(map(len, self._waiting[-1]))
        self.count += 1
        if self._waiting_bytes > _BYTES_IN_A_TRANSACTION:
            self.commit()

    def commit(self) -> None:
        import lmdb

        while self._waiting:
            try:
                with self._environment.begin(write=True) as transaction:
                    transaction.cursor().putmulti(self._waiting)
                self._waiting, self._waiting_bytes = [], 0
            except lmdb.MapFullError:
                self._environment.set_mapsize(2 * self._environment.info()["map_size"])


@contextmanager
def _new_database(path: Path) -> Iterator[_Writer]:
    """As in Caffe, it must not exist. It gets its name when it is complete."""
    try:
        import lmdb
    except ImportError:
        raise missing_extra("caffe", "LMDB") from None
    if os.path.lexists(path):
        raise failure(path, None, "is there already", "Remove it, or give the database another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
            partial = Path(folder) / "database"
            with lmdb.open(str(partial), sync=False) as environment:
                yield (writer := _Writer(environment))
                writer.commit()
                environment.sync(True)
            partial.rename(path)
    except (OSError, lmdb.Error) as problem:
        raise unwritable(path, problem if isinstance(problem, OSError) else OSError(0, str(problem))) from None
