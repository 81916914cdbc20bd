"""`caffe train`, and the drop-in."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from caffe_nets import SEGMENTER, SOLVER, blob_sample, convolution, from_hdf5, layer, v_net, write_hdf5, write_job
from torch.nn import functional

import netwright
from netwright import caffe
from netwright.cli.dropin.__main__ import run as drop_in
from netwright.formats.caffe.data import hdf5
from netwright.formats.caffe.weights import read_weights

TRAIN = "caffe train --solver solver.prototxt --threads 1"
NOISY = SEGMENTER.replace(
    convolution("conv", "score", 2),
    layer("BatchNorm", "", "conv", "conv", "norm")
    + layer("Dropout", "", "conv", "conv", "drop")
    + convolution("conv", "score", 2),
)


def weights(path):
    return read_weights(Path(path)).layers


def test_it_trains_on_images_of_different_sizes_and_tests_alike(cli, tmp_path):
    write_job(tmp_path)
    result = cli(TRAIN)
    assert (result["status"], result["iterations"], result["findings"]) == (0, 40, [])
    assert result["outputs"]["accuracy"] > 0.85 and result["output"] == "out_iter_40.caffemodel"
    assert {"run.json", "report.html", "best.caffemodel", "metrics.jsonl"} <= set(os.listdir("out.run"))  # noqa: PTH208
    tested = cli("caffe test --model net.prototxt --weights out_iter_40.caffemodel --iterations 3")
    assert tested["outputs"] == pytest.approx(result["outputs"], rel=1e-4) and tested["iterations"] == 3
    again = cli(TRAIN)
    assert (again["status"], again["outputs"]) == (0, result["outputs"]) and "already finished" in again["said"]
    assert "snapshot of iteration 40" in cli("check out_iter_40.solverstate solver.prototxt")["said"]


def test_a_v_net_trains_on_volumes_of_different_sizes(cli, tmp_path):
    sizes = [(8, 10, 9), (11, 8, 10), (9, 9, 12)]
    write_job(
        tmp_path, v_net(), "max_iter: 60 test_iter: 2 test_interval: 60", tops="data label weight", sizes=sizes, batch=3
    )
    outputs = cli(TRAIN)["outputs"]
    assert min(outputs["by_class"]) > 0.9 and outputs["loss"] < 0.2


@pytest.mark.parametrize("has_weights", [False, True])
def test_a_batch_of_mixed_sizes_is_normalised_as_a_whole(tmp_path, has_weights):
    random = np.random.default_rng(0)
    samples = [blob_sample(random, *sizes) for sizes in [(4, 5), (9, 7), (4, 5)]]
    samples[1]["label"][..., :3] = 255
    text = from_hdf5(write_hdf5(tmp_path, "rows", samples), "data label" + " weight" * has_weights, 3)
    loss = layer("SoftmaxWithLoss", "ignore_label: 255", "score label" + " weight" * has_weights, "loss")
    Path("net.prototxt").write_text(text + convolution("data", "score", 2) + loss)
    Path("solver.prototxt").write_text(SOLVER + "max_iter: 1")
    solver = caffe.get_solver("solver.prototxt")
    blobs = [torch.tensor(blob.data, requires_grad=True) for blob in solver.net.params["score"]]
    total = count = 0
    for sample in samples:
        data, label, weight = map(torch.tensor, sample.values())
        scores, counts = functional.conv2d(data, *blobs, padding=1), (label != 255) * (weight if has_weights else 1)
        total += (functional.cross_entropy(scores, label[0].long(), ignore_index=255, reduction="none") * counts).sum()
        count += counts.sum()
    expected = [
        (own - 0.05 * slope).detach()
        for own, slope in zip(blobs, torch.autograd.grad(total / count, blobs), strict=True)
    ]
    solver.step(1)
    trained = weights(netwright.vision.train("solver.prototxt", threads=1).output)["score"]
    for index, values in enumerate(expected):
        np.testing.assert_allclose(trained[index], values, atol=1e-6)
        np.testing.assert_allclose(solver.net.params["score"][index].data, values, atol=1e-6)


def test_a_run_continues_to_the_same_weights(cli, tmp_path):
    write_job(tmp_path, NOISY, "max_iter: 12 snapshot: 5 iter_size: 2", batch=2, more="shuffle: true")
    cli(TRAIN)
    unbroken = weights("out_iter_12.caffemodel")
    cli(TRAIN, "--snapshot", "out_iter_5.solverstate")
    np.testing.assert_equal(weights("out_iter_12.caffemodel"), unbroken)

    def interrupt(event):
        if getattr(event, "step", 0) == 6:
            signal.raise_signal(signal.SIGINT)

    stopped = netwright.vision.train("solver.prototxt", restart=True, listener=interrupt, threads=1)
    assert (stopped.signal, stopped.output.name) == (signal.SIGINT, "out_iter_7.caffemodel")
    Path("out_iter_12.caffemodel").unlink()
    assert "continuing from step 7" in cli(TRAIN)["said"]
    np.testing.assert_equal(weights("out_iter_12.caffemodel"), unbroken)


def test_a_longer_run_goes_on_and_another_rate_is_refused(cli, tmp_path):
    solver = write_job(tmp_path, solver="max_iter: 3")
    cli(TRAIN)
    solver.write_text(SOLVER + "max_iter: 5")
    assert "continuing from step 3" in cli(TRAIN)["said"]
    solver.write_text(solver.read_text().replace("0.05", "0.01"))
    assert "the solver's base_lr was 0.05 and is now 0.01" in cli(TRAIN)["said"]
    assert drop_in(["caffe", "train", "-solver", "solver.prototxt"]) == 0 and Path("out.old1.run").is_dir()


def test_a_diverging_run_stops_and_writes_no_broken_snapshot(cli, tmp_path):
    solver = write_job(tmp_path, solver="max_iter: 100 snapshot: 1")
    solver.write_text(solver.read_text().replace("0.05", "1e12"))
    result = cli(TRAIN)
    assert result["status"] == 1 and "lower base_lr" in result["said"]
    assert netwright.check(list(tmp_path.glob("*.caffemodel"))) == []


def test_no_iterations_give_the_first_weights_and_one_test(cli, tmp_path):
    write_job(tmp_path, solver="max_iter: 0 test_iter: 1 test_interval: 5")
    result = cli(TRAIN)
    assert (result["output"], result["log"].count("Testing net")) == ("out_iter_0.caffemodel", 1)


def test_fine_tuning_and_several_test_nets(cli, tmp_path):
    solver = write_job(tmp_path)
    trained = cli(TRAIN)["outputs"]
    tests = 'test_iter: [3, 1] test_interval: 9 test_state { stage: "a" } test_state { }'
    solver.write_text(SOLVER.replace('"out"', '"tuned/net"') + f"max_iter: 1 {tests}")
    outputs = cli(TRAIN, "--weights", "out_iter_40.caffemodel")["outputs"]
    assert outputs["loss"] == pytest.approx(trained["loss"]) and "loss#1" in outputs
    assert Path("tuned/net_iter_1.caffemodel").exists()


def test_two_processes_each_take_a_batch(cli, tmp_path):
    solver = write_job(tmp_path, solver="max_iter: 4")
    cli(TRAIN, "--processes", 2)
    shared = weights("out_iter_4.caffemodel")
    solver.write_text(SOLVER + "max_iter: 4 iter_size: 2")
    cli(TRAIN, "--restart")
    np.testing.assert_allclose(weights("out_iter_4.caffemodel")["conv"][0], shared["conv"][0], atol=1e-6)


@pytest.mark.parametrize("shuffle", ["false", "true"])
def test_streamed_rows_are_those_that_were_kept(tmp_path, monkeypatch, shuffle):
    files = [{"x": np.arange(start, end)[:, None] * np.ones(3)} for start, end in [(0, 7), (7, 8), (8, 12)]]
    Path("net.prototxt").write_text(from_hdf5(write_hdf5(tmp_path, "rows", files), "x", 4, more=f"shuffle: {shuffle}"))

    def rows():
        caffe.set_random_seed(0)
        net = caffe.Net("net.prototxt", caffe.TRAIN)
        return np.reshape([net.forward()["x"][:, 0].copy() for _ in range(6)], (2, 12))

    kept = rows()
    monkeypatch.setattr(hdf5, "_KEPT_BYTES", 0)
    assert np.array_equal(rows(), kept) and (np.sort(kept) == np.arange(12)).all()
    assert np.array_equal(*kept) == (shuffle == "false")


def test_crops_and_mirrors_are_random_in_training():
    import cv2

    cv2.imwrite("a.png", np.arange(12, dtype=np.uint8).reshape(3, 4))
    Path("list.txt").write_text("a.png 1\n")
    settings, transform = (
        'source: "list.txt" is_color: false batch_size: 200',
        "transform_param { crop_size: 2 mirror: true }",
    )
    Path("net.prototxt").write_text(layer("ImageData", settings, "", "x y", more=transform))
    seen = {tuple(row) for row in caffe.Net("net.prototxt", caffe.TRAIN).forward()["x"][:, 0, 0].tolist()}
    assert seen == {pair for first in (0, 1, 2, 4, 5, 6) for pair in ((first, first + 1), (first + 1, first))}


def test_an_unused_dataset_does_not_matter(cli, tmp_path):
    write_job(tmp_path, solver="max_iter: 1")
    with h5py.File("train0.h5", "a") as file:
        file["names"] = ["a"]
    assert cli(TRAIN)["findings"] == []


def test_the_drop_in_logs_what_parsers_look_for(tmp_path, capfd):
    write_job(tmp_path)
    assert drop_in(["caffe", "train", "--solver=solver.prototxt", "-gpu", "0", "-weights", "", "-log_dir=logs"]) == 0
    log = capfd.readouterr().err
    assert all(re.match(r"[IW]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\] ", line) for line in log.splitlines())
    assert re.findall(r"Iteration (\d+) \(\S+ iter/s, \S+s/10 iters\), loss = [\d.]+", log) == ["0", "10", "20", "30"]
    assert re.findall(r"Iteration (\d+), Testing net \(#0\)", log) == ["0", "20", "40"]
    for words in ("] Solving toy", "Train net output #0: loss = ", "Test net output #0: accuracy = ", "30, lr = 0.05"):
        assert words in log
    assert "-log_dir has no effect" in log and log.endswith("Optimization Done.\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "usage: caffe"),
        ("train", "-solver is missing"),
        ("train -sovler x", "Did you mean solver?"),
        ("train -solver", "missing its value"),
        ("time -model net.prototxt -phase test", "TRAIN, TEST"),
        ("test -model net.prototxt -weights gone -iterations 2", "cannot be read"),
        ("train -solver solver.prototxt -weights a -snapshot b", "exclude each other"),
    ],
)
def test_the_drop_in_refuses(tmp_path, capfd, arguments, words):
    write_job(tmp_path)
    assert drop_in(["caffe", *arguments.split()]) == 1 and words in capfd.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="needs a shell and SIGHUP")
def test_the_shims_give_the_command_its_signals_and_the_package(cli, tmp_path):
    write_job(tmp_path, solver="max_iter: 1000000 display: 20")
    exports = cli("shims", tmp_path / "my shims")["text"]
    script = "import caffe.io; from caffe.proto import caffe_pb2; print(caffe.Net.__module__, caffe_pb2.TEST)"
    command = f"{exports}\n{sys.executable} -c '{script}'\nexec caffe train -solver solver.prototxt -threads 1"
    with subprocess.Popen(["sh", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        for words, number in (("Iteration 20 ", signal.SIGHUP), ("Snapshotting solver", signal.SIGINT)):
            assert any(words in line for line in process.stderr)
            process.send_signal(number)
        out, log = process.communicate()
    assert (process.returncode, out) == (130, "netwright.caffe.net 1\n") and "stopped early" in log
