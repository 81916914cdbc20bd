"""`caffe train` on the pets, as whole commands: beside Caffe 1.0 at a fixed size, or at the images' own sizes.

python benchmarks/caffe_training.py DATA WORK [--iterations N] [--threads N] [--avx2] [--own-sizes]
"""

import argparse
import os
import re
import sys
from pathlib import Path

from measuring import measure, netwright

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import real_caffe

SIDE = 100  # about the images' mean area
AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NETWRIGHT_KERNELS": "avx2",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("work", type=Path)
parser.add_argument("--threads", default=str(os.cpu_count()))
parser.add_argument("--iterations", default="2000")
parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
parser.add_argument("--own-sizes", action="store_true", help="only netwright, since Caffe crashes on them")
given = parser.parse_args()
data, work = given.data.resolve(), given.work.resolve()
work.mkdir(exist_ok=True)
train = ("caffe", "train", "--solver", "solver.prototxt", "--restart", "--threads", given.threads)

os.environ.update(AVX2 if given.avx2 else {})
os.chdir(
    real_caffe.write_pets(data, work / "own") if given.own_sizes else real_caffe.write_pets(data, work / "fixed", SIDE)
)
solver = Path("solver.prototxt")
solver.write_text(re.sub(r"(?m)^(max_iter|snapshot): \d+", rf"\1: {given.iterations}", solver.read_text()))

times = []
for threads in () if given.own_sizes else dict.fromkeys(("1", given.threads)):
    env = {**os.environ, "OPENBLAS_NUM_THREADS": threads, "OMP_NUM_THREADS": threads}
    theirs = measure(real_caffe.HOME / "bin" / "caffe", "train", "-solver", solver, env=env)
    accuracy = float(re.findall(r"accuracy = (\S+)", theirs.stderr)[-1])
    print(f"Caffe, {threads} threads: {theirs.seconds:.1f} s, {theirs.peak:.0f} MB, an accuracy of {accuracy:.3f}")
    times.append(theirs.seconds)
ours = netwright(*train)
print(f"netwright: {ours.seconds:.1f} s, {ours.peak:.0f} MB, an accuracy of {ours.json['outputs']['accuracy']:.3f}")
if times:
    print(f"{min(times) / ours.seconds:.2f} times Caffe's best")
else:
    print(f"In Caffe, a mean IoU of {real_caffe.mean_iou('.', ours.json['output']):.3f}")
