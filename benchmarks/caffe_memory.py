"""The memory that `caffe train` takes for one shuffled pass of the FCN over a single 3 GB HDF5 file.

python benchmarks/caffe_memory.py DATA/caffe/fcn WORK
"""

import os
import resource
import sys
from pathlib import Path

import h5py
import numpy as np
from measuring import netwright

ROWS, SIDE, BATCH = 12_000, 128, 8

net = (Path(sys.argv[1]) / "train_val.prototxt").read_text()
Path(sys.argv[2]).mkdir(exist_ok=True)
os.chdir(sys.argv[2])
random = np.random.default_rng(0)
with h5py.File("large.h5", "w") as file:
    data = file.create_dataset("data", (ROWS, 3, SIDE, SIDE), "f4")
    label = file.create_dataset("label", (ROWS, 1, SIDE, SIDE), "f4")
    for start in range(0, ROWS, 100):
        rows = random.standard_normal((100, 3, SIDE, SIDE), np.float32)
        data[start : start + 100], label[start : start + 100] = rows, rows[:, :1] > 0
Path("train_h5.txt").write_text("large.h5\n")
Path("net.prototxt").write_text(net.replace("batch_size: 1", f"batch_size: {BATCH} shuffle: true"))
solver = f'net: "net.prototxt" base_lr: 0.004 lr_policy: "fixed" max_iter: {ROWS // BATCH} snapshot_prefix: "large"'
Path("solver.prototxt").write_text(solver)
run = netwright("caffe", "train", "--solver", "solver.prototxt", "--restart")
resident = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
size = Path("large.h5").stat().st_size / 1e9
print(f"{size:.2f} GB in {run.seconds:.0f} s: a peak PSS of {run.peak:.0f} MB, and a peak RSS of {resident:.0f} MB")
Path("large.h5").unlink()
