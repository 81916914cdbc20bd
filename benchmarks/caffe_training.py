"""`caffe train` on the pets, as whole commands: beside Caffe 1.0 at a fixed size, then at the images' own sizes.

python benchmarks/caffe_training.py DATA WORK [--threads N]
"""

import argparse
import os
import sys
from pathlib import Path

from measuring import measure, netwright

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import real_caffe

SIDE = 100  # about the images' mean area

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("work", type=Path)
parser.add_argument("--threads", default=str(os.cpu_count()))
given = parser.parse_args()
data, work = given.data.resolve(), given.work.resolve()
work.mkdir(exist_ok=True)
train = ("caffe", "train", "--solver", "solver.prototxt", "--restart", "--threads", given.threads)

os.chdir(real_caffe.write_pets(data, work / "fixed", SIDE))
times = []
for threads in dict.fromkeys(("1", given.threads)):
    env = {**os.environ, "OPENBLAS_NUM_THREADS": threads, "OMP_NUM_THREADS": threads}
    theirs = measure(real_caffe.HOME / "bin" / "caffe", "train", "-solver", "solver.prototxt", env=env)
    print(f"Caffe, {threads} threads: {theirs.seconds:.1f} s, {theirs.peak:.0f} MB")
    times.append(theirs.seconds)
ours = netwright(*train)
print(f"netwright: {ours.seconds:.1f} s, {ours.peak:.0f} MB: {min(times) / ours.seconds:.2f} times Caffe's best")

os.chdir(real_caffe.write_pets(data, work / "own"))
ours = netwright(*train)
score = real_caffe.mean_iou(".", ours.json["output"])
print(f"netwright, own sizes: {ours.seconds:.1f} s, {ours.peak:.0f} MB; in Caffe, a mean IoU of {score:.3f}")
