"""Warm forward passes of the sample models, beside Caffe 1.0 and OpenCV 4, each through its Python interface.

python benchmarks/caffe_forward.py DATA/caffe/models CAFFE_PYTHON OPENCV_PYTHON... [--threads N]
"""

import argparse
import json
import os
import sys
from pathlib import Path
from statistics import geometric_mean

from measuring import measure

SHAPES = {
    "lenet": (64, 1, 28, 28),
    "mtcnn_pnet": (1, 3, 480, 640),
    "mtcnn_onet": (1, 3, 48, 48),
    "wechat_sr": (1, 1, 224, 224),
    "landmark106": (1, 3, 112, 112),
    "ultraface_slim": (1, 3, 240, 320),
    "wechat_detect": (1, 1, 384, 384),
    "retinaface": (1, 3, 640, 640),
}
IN_CAFFE = list(SHAPES)[:5]
ROUNDS = 3
# Each script defines `prepared`, which gives a function that takes an array and runs a pass.
PYCAFFE = """
def prepared(net, weights, x):
    net = caffe.Net(net, caffe.TEST, weights=weights)
    blob = net.blobs[net.inputs[0]]
    blob.reshape(*x.shape)
    def forward():
        blob.data[...] = x
        net.forward()
    return forward
"""
OPENCV = """
import cv2
cv2.setNumThreads(int(os.environ["OMP_NUM_THREADS"]))
def prepared(net, weights, x):
    net = cv2.dnn.readNetFromCaffe(net, weights)
    names = net.getUnconnectedOutLayersNames()
    def forward():
        net.setInput(x)
        net.forward(names)
    return forward
"""
TIMING = """
medians = {}
for name, shape in json.loads(sys.argv[2]).items():
    folder = os.path.join(sys.argv[1], name)
    x = np.random.RandomState(0).rand(*shape).astype("float32")
    forward, times = prepared(folder + "/deploy.prototxt", folder + "/weights.caffemodel", x), []
    while len(times) < 13 or sum(times[3:]) < 0.4:
        began = time.perf_counter()
        forward()
        times.append(time.perf_counter() - began)
    medians[name] = 1000 * np.median(times[3:])
print(json.dumps(medians))
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", type=Path)
parser.add_argument("caffe")
parser.add_argument("opencv", nargs="+")
parser.add_argument("--threads", default=str(os.cpu_count()))
given = parser.parse_args()
env = {**os.environ, "OMP_NUM_THREADS": given.threads, "OPENBLAS_NUM_THREADS": given.threads, "GLOG_minloglevel": "2"}
runners = {
    "netwright": (sys.executable, "from netwright import caffe" + PYCAFFE, list(SHAPES)),
    "Caffe": (given.caffe, "import caffe" + PYCAFFE, IN_CAFFE),
}
for python in given.opencv:
    version = measure(python, "-c", "import cv2; print(cv2.__version__)").stdout.strip()
    runners[f"OpenCV {version}"] = (python, OPENCV, list(SHAPES))

best: dict[str, dict[str, float]] = {name: {} for name in runners}
for _ in range(ROUNDS):
    for name, (python, script, models) in runners.items():
        text, shapes = (
            f"import json, os, sys, time, numpy as np\n{script}{TIMING}",
            {own: SHAPES[own] for own in models},
        )
        for model, time in measure(python, "-c", text, given.models, json.dumps(shapes), env=env).json.items():
            best[name][model] = min(time, best[name].get(model, time))

ours = best["netwright"]
print(f"Median milliseconds, the best of {ROUNDS} rounds, on {given.threads} threads")
print(f"{'':16}" + "".join(f"{name:>20}" for name in best))
for model in SHAPES:
    cells = (f"{own[model]:.2f} ({own[model] / ours[model]:.2f}x)" if model in own else "" for own in best.values())
    print(f"{model:16}" + "".join(f"{cell:>20}" for cell in cells))
ratios = (geometric_mean(own[model] / ours[model] for model in IN_CAFFE) for own in best.values())
print(f"{'first five':16}" + "".join(f"{ratio:>19.2f}x" for ratio in ratios))
