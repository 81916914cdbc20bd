import numpy as np
import pytest
from networks import randomised

from netwright.engines.onnx.session import Session
from netwright.formats.tesseract.lowering import lower
from netwright.formats.tesseract.network import Recogniser
from netwright.formats.tesseract.vgsl import parse_spec
from netwright.ocr.geometry import Geometry
from netwright.ocr.int8 import Int8Session, has_kernels_for, kernel_levels

needs_kernels = pytest.mark.skipif(not kernel_levels(), reason="needs the C extension and AVX2")


def lowered(spec):
    return lower(Recogniser(randomised(parse_spec(spec, 70).network), b"", 0).as_int8().network, None, int8=True)


@needs_kernels
@pytest.mark.parametrize("height", [36, 20])
def test_the_kernels_agree_with_floats_and_with_each_other(height):
    network = lowered(f"[1,{height},0,1 Ct3,3,16 Mp3,3 Lfys32 Lfx48 Lrx16 Lfx80 O1c70]")
    assert has_kernels_for(network)
    geometry, random = Geometry.of(network), np.random.default_rng(0)
    lines = [random.uniform(-1.3, 1.3, (height, width)).astype(np.float32) for width in (40, 200, 3, *range(61, 69))]

    def outputs(session, lines):
        batch, sizes = geometry.batch(lines)
        return geometry.sequences(session([batch], sizes)[0], sizes)

    expected = np.concatenate(outputs(Session(network.graph, network.weights), lines))
    for level in range(kernel_levels()):
        session = Int8Session(network, level)
        found = outputs(session, lines)
        assert np.abs(np.concatenate(found) - expected).mean() < 0.08 * expected.std(axis=0).mean()  # rounding
        assert np.array_equal(np.concatenate(found), np.concatenate(outputs(Int8Session(network, 0), lines)))
        assert np.array_equal(found[0], outputs(session, lines[:1])[0])


@pytest.mark.parametrize(
    "layers", ["Ct3,3,16 Mp3,3 Lfys24 Lfx32", "Cr3,3,16 Mp3,3 Lfys32 Lfx32", "Ct3,3,16 Mp3,3 Lfys32 Lbx32"]
)
def test_other_shapes_are_left_to_onnx_runtime(layers):
    assert not has_kernels_for(lowered(f"[1,36,0,1 {layers} O1c70]"))
