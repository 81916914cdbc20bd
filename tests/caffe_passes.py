"""One script for both pycaffes: run as a program by Caffe's own Python 3.6, and imported with netwright's."""

# ruff: noqa: PTH110, UP031
import os
import sys

import numpy as np


def passes(caffe, folder):
    """Two passes forward and back. The first to run it draws the weights, and the other reads them."""
    inputs, random = dict(np.load(folder + "/inputs.npz")), np.random.RandomState(0)
    phase, backward = int(inputs.pop("phase")), inputs.pop("backward")
    net, weights = caffe.Net(folder + "/net.prototxt", phase), folder + "/weights.caffemodel"
    if not os.path.exists(weights):
        for name, blobs in net.params.items():
            is_statistic = net.layer_dict[name].type in ("BatchNorm", "BN")
            for blob in blobs:
                spread = np.sqrt(2.0 / max(blob.count // max(len(np.atleast_1d(blob.data)), 1), 4))
                blob.data[...] = (
                    np.random.RandomState(blob.count).uniform(0.5 if is_statistic else -2, 2, blob.data.shape) * spread
                )
        net.save(weights)
    net.copy_from(weights)
    results = {}
    for _ in range(2):
        for name, values in inputs.items():
            net.blobs[name].data[...] = values
        results.update(
            ("output " + name, values.copy()) for name, values in net.forward().items() if "_split_" not in name
        )
        if backward:
            for name in sorted(net.outputs):
                if not net.blob_loss_weights[name]:
                    net.blobs[name].diff[...] = random.normal(size=net.blobs[name].data.shape)
            net.clear_param_diffs()
            net.backward()
    if backward:
        results.update(("gradient " + name, net.blobs[name].diff) for name in inputs)
    for name, blobs in net.params.items():
        for index, blob in enumerate(blobs):
            results["weights %s %d" % (name, index)] = blob.data
            results["gradient %s %d" % (name, index)] = blob.diff
    return results


def steps(caffe, folder):
    """Seven iterations of the folder's solver."""
    os.chdir(folder)
    solver = caffe.get_solver("solver.prototxt")
    if not os.path.exists("start.caffemodel"):
        solver.net.save("start.caffemodel")
    solver.net.copy_from("start.caffemodel")
    solver.step(7)
    results = {"output " + name: solver.net.blobs[name].data for name in solver.net.outputs}
    for name, blobs in solver.net.params.items():
        results.update(("weights %s %d" % (name, index), blob.data) for index, blob in enumerate(blobs))
    return results


def batches(caffe, folder):
    """What the net gives in five passes."""
    os.chdir(folder)
    net = caffe.Net("net.prototxt", caffe.TEST)
    return {"%s %d" % (name, index): own.copy() for index in range(5) for name, own in net.forward().items()}


if __name__ == "__main__":
    import caffe

    for folder in sys.argv[2:]:
        # A process for each, since Caffe aborts on what it does not like.
        if not os.fork():
            np.savez(folder + "/caffe.npz", **globals()[sys.argv[1]](caffe, folder))
            os._exit(0)
        os.wait()
