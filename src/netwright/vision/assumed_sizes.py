"""A net whose data is not there, at the sizes that its data layers suggest. This is only for showing it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product

from netwright.diagnostics.findings import NetwrightError
from netwright.formats.caffe.data.label_maps import crop_size
from netwright.formats.caffe.data.transform import image_block
from netwright.formats.caffe.definition import LayerDefinition, NetDefinition, State
from netwright.formats.caffe.layer import Sizes
from netwright.formats.caffe.schema import MESSAGES
from netwright.formats.caffe.users_code import UsersCode
from netwright.vision.network import Network

# ImageNet's two, CamVid's, CIFAR's and MNIST's.
_USUAL_SIZES = ((224, 224), (227, 227), (360, 480), (32, 32), (28, 28))
_MOST_TRIALS = 60


def without_data(
    net: NetDefinition, state: State, code: UsersCode, sources: Sequence[LayerDefinition]
) -> Network | None:
    """These `sources` become Input layers, with the first shapes that the net takes."""
    for shapes in islice(_candidates(sources), _MOST_TRIALS):
        layers = tuple(_as_input(layer, shapes) if layer in sources else layer for layer in net.layers)
        with suppress(NetwrightError):
            return Network(replace(net, layers=layers), state, code, carries_state=False)
    return None


def _candidates(sources: Sequence[LayerDefinition]) -> Iterator[dict[str, Sizes]]:
    """The first top is an image. Each other one is a label, a label map, or an image too."""
    first, message = sources[0], sources[0].message
    images = getattr(message, image_block(first))
    blocks = (message.data_param, message.hdf5_data_param, message.window_data_param, images)
    batch = next((block.batch_size for block in blocks if block.batch_size), 1)
    is_grey = message.transform_param.force_gray or not images.is_color
    stated = crop_size(first) or (images.new_height, images.new_width)
    image, *others = (top for layer in sources for top in layer.message.top)
    for size, channels in product([stated] if all(stated) else _USUAL_SIZES, (1,) if is_grey else (3, 1)):
        label_size = (max(side // (message.dense_image_data_param.label_divide_factor or 1), 1) for side in size)
        kinds = [(batch,), (batch, 1, *label_size), (batch, channels, *size)]
        for shapes in product(kinds, repeat=len(others)):
            yield {image: kinds[-1], **dict(zip(others, shapes, strict=True))}


def _as_input(layer: LayerDefinition, shapes: dict[str, Sizes]) -> LayerDefinition:
    settings = {"shape": [{"dim": shapes[top]} for top in layer.message.top]}
    message = MESSAGES["LayerParameter"](name=layer.name, type="Input", top=layer.message.top, input_param=settings)
    return replace(layer, message=message, foreign={})
