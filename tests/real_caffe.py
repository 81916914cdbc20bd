"""Running Caffe 1.0, for the oracle tests and the benchmarks, and preparing the pets for it."""

import io
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

HOME = Path(os.environ.get("NETWRIGHT_TEST_CAFFE", Path(__file__).parents[1] / ".oracles" / "caffe"))
PYTHON = HOME / "bin" / "python"


def run(program, *arguments, check=True, cwd=None, threads=1):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"OPENBLAS_NUM_THREADS": str(threads), "OMP_NUM_THREADS": str(threads)}
    environment |= {} if program == "caffe" else {"GLOG_minloglevel": "2"}
    command = [str(part) for part in (HOME / "bin" / program, *arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=cwd)
    assert not check or result.returncode == 0, result.stderr[-3000:]
    return result


def script(text, *arguments, cwd=None):
    """Gives what it prints. It has `caffe`, `np` and `sys`."""
    return run("python", "-c", f"import sys, caffe, numpy as np\n{text}", *arguments, cwd=cwd).stdout


def each(function, folders):
    """A function of `caffe_passes`, which leaves `caffe.npz` in each folder. Gives Caffe's complaints."""
    # Isolated, or the folder of tests that is named caffe would be on its path.
    return run("python", "-I", Path(__file__).with_name("caffe_passes.py"), function, *folders).stderr


def write_pets(data, folder, size=None):
    """The FCN's files, with one HDF5 file for each image. With a `size`, all are scaled to that square."""
    folder.mkdir(exist_ok=True)
    for path in (data / "caffe" / "fcn").glob("*.prototxt"):
        shutil.copyfile(path, folder / path.name)
    with zipfile.ZipFile(data / "caffe" / "pets3.zip") as archive:
        root = next(name for name in archive.namelist() if name.endswith("train.txt")).removesuffix("train.txt")
        for split in ("train", "val"):
            names = archive.read(f"{root}{split}.txt").decode().split()
            for name in names:
                image, mask = (Image.open(io.BytesIO(archive.read(f"{root}{own}/{name}.png"))) for own in _KINDS)
                if size:
                    image, mask = image.resize((size, size)), mask.resize((size, size), Image.Resampling.NEAREST)
                with h5py.File(folder / f"{name}.h5", "w") as file:
                    file["data"] = (np.asarray(image, np.float32)[None, :, :, ::-1].transpose(0, 3, 1, 2) - 128) / 64
                    file["label"] = np.asarray(mask, np.float32)[None, None]
            (folder / f"{split}_h5.txt").write_text("".join(f"{name}.h5\n" for name in names))
    return folder


_KINDS = ("images", "labels")
_MEAN_IOU = """
import h5py
net, confusion = caffe.Net("deploy.prototxt", caffe.TEST, weights=sys.argv[1]), np.zeros(4)
for name in open("val_h5.txt").read().split():
    with h5py.File(name, "r") as file:
        data, label = file["data"][()], file["label"][0, 0].astype(int)
    net.blobs["data"].reshape(*data.shape)
    net.forward(data=data)
    confusion += np.bincount((2 * label + net.blobs["score"].data[0].argmax(0))[label != 255], minlength=4)
confusion = confusion.reshape(2, 2)
print(np.mean(np.diag(confusion) / (confusion.sum(0) + confusion.sum(1) - np.diag(confusion))))
"""


def mean_iou(folder, weights):
    """Of the FCN on the pets' validation images, as Caffe computes them."""
    return float(script(_MEAN_IOU, weights, cwd=folder))
