"""Trains a Caffe net to find discs in noisy images, each of its own size, and runs it. It needs netwright[caffe]."""

from pathlib import Path

import h5py
import numpy as np
from common import QUICK, netwright, start

ITERATIONS = 20 if QUICK else 1500
SOLVER = f"""net: "net.prototxt"
type: "Adam" base_lr: 0.005 momentum: 0.9 lr_policy: "poly" power: 1
max_iter: {ITERATIONS} display: 500 test_interval: 500 test_iter: 20
snapshot_prefix: "discs"
"""
DATA = """layer {{ name: "data" type: "HDF5Data" top: "data" top: "label" include {{ phase: {phase} }}
  hdf5_data_param {{ source: "{phase}.txt" batch_size: 1 }} }}
"""
CONVOLUTION = """layer {{ name: "{top}" type: "Convolution" bottom: "{bottom}" top: "{top}"
  convolution_param {{ num_output: {outputs} kernel_size: 5 pad: 2 weight_filler {{ type: "msra" }} }} }}
"""
NET = [
    DATA.format(phase="TRAIN"),
    DATA.format(phase="TEST"),
    CONVOLUTION.format(bottom="data", top="conv", outputs=8),
    'layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }\n',
    CONVOLUTION.format(bottom="conv", top="score", outputs=2),
    'layer { name: "loss" type: "SoftmaxWithLoss" bottom: "score" bottom: "label" top: "loss" }\n',
    'layer { name: "accuracy" type: "Accuracy" bottom: "score" bottom: "label" top: "accuracy" }\n',
]


def disc(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An image and its mask, both of (1, 1, height, width)."""
    size = random.integers(24, 48, 2)
    offsets = np.moveaxis(np.indices(size), 0, -1) - size * random.uniform(0.3, 0.7, 2)
    mask = (np.linalg.norm(offsets, axis=-1) < random.uniform(6, 12))[None, None].astype(np.float32)
    return mask + random.normal(-0.5, 0.7, mask.shape).astype(np.float32), mask


if __name__ == "__main__":
    start("segmentation")
    random = np.random.default_rng(0)
    for phase, count in (("TRAIN", 10 if QUICK else 200), ("TEST", 20)):
        Path(phase).mkdir(exist_ok=True)
        for number in range(count):
            with h5py.File(f"{phase}/{number}.h5", "w") as file:
                file["data"], file["label"] = disc(random)
        Path(f"{phase}.txt").write_text("".join(f"{phase}/{number}.h5\n" for number in range(count)))
    Path("net.prototxt").write_text("".join(NET))
    Path("solver.prototxt").write_text(SOLVER)
    image, mask = disc(random)
    np.save("unseen.npy", image)
    weights = f"--weights discs_iter_{ITERATIONS}.caffemodel"
    netwright("check solver.prototxt")
    netwright("caffe train --solver solver.prototxt")
    netwright(f"caffe run net.prototxt {weights} --input unseen.npy --output unseen.npz")
    netwright(f"export net.prototxt {weights} --output net.onnx")
    found = np.load("unseen.npz")["score"][0].argmax(0)
    print(f"\n{(found == mask[0, 0]).mean():.1%} of an unseen image's pixels are right:")
    print("\n".join("".join(".#"[pixel] for pixel in row) for row in found[::2]))
