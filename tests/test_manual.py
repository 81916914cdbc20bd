"""The examples run, and so does the manual's code. Its commands exist, and its links lead somewhere."""

import io
import re
import runpy
import shlex
import shutil
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path

import caffe_nets
import fsmn_toy
import numpy as np
import pytest
import soundfile
import speech_toy
import typer
from PIL import Image
from toy import write_lines
from toy_model import write_toy_model

import netwright
from netwright.cli.main import app, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if path.stem != "common"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_here(arguments):
    """In this process, which has paid for loading torch already."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as printed:
        return run(arguments), printed.buffer.getvalue().decode()


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Runs an example once, and gives its folder."""
    folders = {}

    def example(path):
        if path not in folders:
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(folder := tmp_path_factory.mktemp(path.stem))
                patch.setattr(sys, "argv", [path.name, str(folder), "--quick"])
                patch.syspath_prepend(path.parent)
                patch.setattr("common.run", run_here)
                runpy.run_path(str(path), run_name="__main__")
            folders[path] = folder
        return folders[path]

    return example


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_runs_to_its_end(path, examples):
    assert list(examples(path).glob("*.run/report.html"))


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, examples):
    """The files that the manual's code names."""
    with chdir(folder := tmp_path_factory.mktemp("manual")):
        shutil.copy(write_toy_model(folder), "my.traineddata")
        shutil.copytree(examples(ROOT / "examples/translation.py") / "model", "model")
        assert run_here(["export", "model", "--output", "onnx"])[0] == 0
        write_lines(Path("lines"), 12), write_lines(Path("test"), 3, seed=1)
        shutil.copy("test/0000.png", "line.png")
        (page := Image.new("L", (300, 200), "white")).paste(Image.open("line.png"), (50, 50))
        for name in ("page.png", "scan.tif", "scan.pdf"):
            page.save(name)
        Path("exp/dfsmn").mkdir(parents=True)
        speech_toy.write_model("exp/dfsmn/final.nnet", speech_toy.classifier(speech_toy.MIDDLES["fsmn"]))
        np.save("features.npy", np.ones((30, 3 * speech_toy.WIDTH), np.float32))
        fsmn_toy.write_detector("fsmn-vad"), fsmn_toy.write_spotter("exp/ctc")
        soundfile.write("call.wav", fsmn_toy.noise_between([(0.5, 1)], 3), fsmn_toy.RATE)
        np.save("batch.npy", np.ones((2, 1, 9, 7), np.float32))
        layers = caffe_nets.convolution("data", "conv", 2) + caffe_nets.layer("Softmax", "", "conv", "prob")
        Path("deploy.prototxt").write_text(caffe_nets.declared(data=(1, 1, 6, 6)) + layers)
        netwright.caffe.Net("deploy.prototxt", netwright.caffe.TEST).save("net.caffemodel")
        for model, output in (("toy.traineddata", "ocr"), ("exp/dfsmn", "speech"), ("deploy.prototxt", "net")):
            assert run_here(["export", model, "--output", f"{output}.onnx"])[0] == 0
    return folder


def python_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if python_in(page)], ids=lambda page: page.name)
def test_a_pages_python_runs(page, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "copy"))
    monkeypatch.setitem(sys.modules, "caffe", netwright.caffe)
    names = {} if page.name == "onnx.md" else {"netwright": netwright, "np": np}
    for code in python_in(page):
        exec(re.sub(r"max_minutes=[\d.]+", "epochs=1", code), names)
    if page.name == "onnx.md":
        assert names["text"] == Path("test/0000.gt.txt").read_text().strip()
        expected = netwright.load("exp/dfsmn").log_likelihoods(np.load("features.npy"))
        np.testing.assert_allclose(names["log_likelihoods"][0], expected, atol=1e-5)
        expected = netwright.load("deploy.prototxt").run(np.load("batch.npy"))
        np.testing.assert_allclose(names["outputs"]["prob"], expected["prob"], atol=1e-5)
        assert " ".join(names["tokens"]).removesuffix("</s>").strip().startswith(_greedy_translation())
    assert len(names) > 2


def _greedy_translation():
    return netwright.load("model").translate("drei tausend ein hundert vier und zwanzig", beam=1)[:20]


@each_page
def test_a_pages_commands_and_their_options_exist(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"^ {4}(?:\$ )?netwright (.*)$", text, re.MULTILINE):
        command, words = typer.main.get_command(app), shlex.split(line.partition("|")[0], comments=True)
        while hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        typed = {word.lstrip("[") for word in words if re.fullmatch(r"\[?--?[a-z][\w-]*", word)}
        assert typed <= known | {"--version", "--help", "--install-completion"}, line


@each_page
def test_a_pages_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)$", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
