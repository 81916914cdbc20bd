"""Warm forward passes of the sample models, each runtime through its Python interface.

python benchmarks/caffe_forward.py DATA/caffe/models [--openvino FOLDER] [--caffe PYTHON] [--opencv PYTHON]...

Plain ONNX Runtime and OpenVINO run netwright's exports, at the size that is timed and in float32. OpenVINO is no
dependency: `pip install --no-deps --target FOLDER openvino` also leaves out its telemetry package.

With `--net PROTOTXT`, those nets are timed instead, at the size that they declare and with random weights.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from measuring import measure

from netwright import caffe
from netwright.formats.caffe.users_code import UsersCode
from netwright.vision.export import export_model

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
BEYOND_CAFFE = ("ultraface_slim", "wechat_detect", "retinaface")
# Each script defines `prepared`, which gives a function that runs a pass on `x`.
PYCAFFE = """
def prepared(model, x):
    net = caffe.Net(model["net"], caffe.TEST, weights=model["weights"])
    blob = net.blobs[net.inputs[0]]
    blob.reshape(*x.shape)
    def forward():
        blob.data[...] = x
        net.forward()
    return forward
"""
OPENCV = """
import cv2
cv2.setNumThreads(threads)
def prepared(model, x):
    net = cv2.dnn.readNetFromCaffe(model["net"], model["weights"])
    names = net.getUnconnectedOutLayersNames()
    def forward():
        net.setInput(x)
        net.forward(names)
    return forward
"""
ONNX_RUNTIME = """
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
def prepared(model, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model["export"], options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)
"""
OPENVINO = """
import openvino
core = openvino.Core()
def prepared(model, x):
    graph = core.read_model(model["export"])
    try:
        graph.reshape(list(x.shape))
    except RuntimeError:  # as for RetinaFace, whose batch then stays open
        graph = core.read_model(model["export"])
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)
"""
START = """
import json, os, sys, time, numpy as np
threads = int(os.environ["OMP_NUM_THREADS"])
"""
# It times the model that each line names, for a moment.
TIMING = """
models, passes = json.loads(sys.argv[1]), {}
for name in map(str.strip, sys.stdin):
    if name not in passes:
        x = np.random.RandomState(0).rand(*models[name]["shape"]).astype("float32")
        passes = {name: prepared(models[name], x)}
    times = []
    while len(times) < 3 or sum(times[1:]) < 0.03:
        began = time.perf_counter()
        passes[name]()
        times.append(time.perf_counter() - began)
    print(1000 * np.median(times[1:]), flush=True)
"""


def sample_model(folder: Path) -> dict[str, object]:
    files = {"net": str(folder / "deploy.prototxt"), "weights": str(folder / "weights.caffemodel")}
    return {**files, "shape": SHAPES[folder.name]}


def random_model(prototxt: Path, weights: Path) -> dict[str, object]:
    """Its values keep their scale from layer to layer, since denormal numbers would slow some runtimes down."""
    net, random = caffe.Net(str(prototxt), caffe.TEST), np.random.default_rng(0)
    for blobs in net.params.values():
        for values in (blob.data for blob in blobs):
            is_matrix = values.ndim > 1
            values[...] = random.normal(0, values[0].size ** -0.5, values.shape) if is_matrix else 0.5
    net.save(str(weights))
    return {"net": str(prototxt), "weights": str(weights), "shape": net.blobs[net.inputs[0]].shape}


def export(model: dict, path: Path) -> None:
    weights, size = [Path(model["weights"])], tuple(model["shape"][2:])
    (exported,), _ = export_model(model["net"], weights=weights, code=UsersCode(), size=size)
    path.write_bytes(exported)
    model["export"] = str(path)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("models", type=Path)
parser.add_argument("--net", type=Path, action="append", default=[])
parser.add_argument("--openvino", metavar="FOLDER")
parser.add_argument("--caffe", metavar="PYTHON")
parser.add_argument("--opencv", metavar="PYTHON", action="append", default=[])
parser.add_argument("--threads", default="1")
parser.add_argument("--rounds", type=int, default=9)
given = parser.parse_args()
env = {**os.environ, "OMP_NUM_THREADS": given.threads, "OPENBLAS_NUM_THREADS": given.threads, "GLOG_minloglevel": "2"}
runners = {
    "netwright": (sys.executable, "from netwright import caffe" + PYCAFFE),
    "ONNX Runtime": (sys.executable, ONNX_RUNTIME),
}
if given.openvino:
    runners["OpenVINO"] = (sys.executable, f"sys.path.append({given.openvino!r})" + OPENVINO)
if given.caffe:
    runners["Caffe"] = (given.caffe, "import caffe" + PYCAFFE)
for python in given.opencv:
    version = measure(python, "-c", "import cv2; print(cv2.__version__)").stdout.strip()
    runners[f"OpenCV {version}"] = (python, OPENCV)

with tempfile.TemporaryDirectory() as work:
    names = {f"{path.parent.name}/{path.stem}": path for path in given.net}
    models = {name: random_model(path, Path(work, f"{n}.caffemodel")) for n, (name, path) in enumerate(names.items())}
    models = models or {name: sample_model(given.models / name) for name in SHAPES}
    for number, model in enumerate(models.values()):
        export(model, Path(work, f"{number}.onnx"))
    piped = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": env}
    processes = {
        runner: subprocess.Popen([python, "-c", START + script + TIMING, json.dumps(models)], **piped)
        for runner, (python, script) in runners.items()
    }
    # The runtimes take turns, so that a change in the machine's speed hits all alike.
    times: dict[str, dict[str, list[float]]] = {runner: {} for runner in runners}
    for name, _, runner in product(models, range(given.rounds), runners):
        if runner != "Caffe" or name not in BEYOND_CAFFE:
            print(name, file=processes[runner].stdin, flush=True)
            times[runner].setdefault(name, []).append(float(processes[runner].stdout.readline()))
    for process in processes.values():
        process.communicate()

medians = {runner: {name: median(rounds) for name, rounds in own.items()} for runner, own in times.items()}
ours, width = medians["netwright"], max(map(len, [*models, "geometric mean"]))
print(f"Milliseconds, the median of {given.rounds} rounds, on {given.threads} threads")
print(f"{'':{width}}" + "".join(f"{runner:>18}" for runner in medians))
for name in models:
    cells = (f"{own[name]:.2f} ({own[name] / ours[name]:.2f}x)" if name in own else "" for own in medians.values())
    print(f"{name:{width}}" + "".join(f"{cell:>18}" for cell in cells))
ratios = (geometric_mean(own[name] / ours[name] for name in own) for own in medians.values())
print(f"{'geometric mean':{width}}" + "".join(f"{ratio:>17.2f}x" for ratio in ratios))
