"""The output policy, for every output option of every command. A new command fails here until it is in a table."""

import ast
import json
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import caffe_nets
import fsmn_toy
import nmt_toy
import numpy as np
import pytest
import speech_toy
import typer
from toy import TINY_SPEC, write_lines
from toy_model import write_toy_model

import netwright
from netwright.cli.main import app, run
from netwright.files.outputs import is_backup

_READ = "ocr read lines/0000.png --model toy.traineddata --threads 1 --opencl off"
_QUICKLY = "--epochs 0.2 --threads 1 --restart"
_TEXTS = "--source t.de --target t.en --valid-source t.de --valid-target t.en"
# For each command and option: a command line, a pattern for a file that it writes, and a file that it reads.
OUTPUTS = {
    ("show", "--svg"): ("show toy.traineddata --svg out/a.svg", "a.svg", "toy.traineddata"),
    ("export", "--output"): ("export deploy.prototxt -o out/a.onnx", "a.onnx", "deploy.caffemodel"),
    ("ocr train", "--output"): (
        f"ocr train lines --spec '{TINY_SPEC}' -o out/a.traineddata {_QUICKLY}",
        "a.traineddata",
        "lines/0003.gt.txt",
    ),
    ("ocr eval", "--report"): ("ocr eval toy.traineddata lines --report out/a.html", "a.html", "lines/0003.gt.txt"),
    ("ocr read", "--output"): (f"{_READ} --format page -o out", "*.xml", "toy.traineddata"),
    ("ocr read", "--overlay"): (f"{_READ} --overlay -o out", "*.png", "lines/0000.png"),
    ("ocr binarize", "OUT"): ("ocr binarize lines/0000.png out/a.png --opencl off", "a.png", "lines/0000.png"),
    ("ocr convert", "--output"): ("ocr convert toy.traineddata -o out/a.lstm", "*.lstm-recoder", "toy.traineddata"),
    ("ocr render", "--output"): ("ocr render words.txt -o out --threads 1", "*.gt.txt", "words.txt"),
    ("speech train", "--output"): (
        f"speech train --proto net.proto --data data --cv data -o out {_QUICKLY}",
        "final.feature_transform",
        "data/feats.scp",
    ),
    ("speech forward", "--output"): ("speech forward exp --data data -o ark:out/a.ark", "a.ark", "data/feats.ark"),
    ("speech decode", "--output"): ("speech decode exp --data data --graph graph -o out/a", "a", "graph/words.txt"),
    ("speech segment", "--output"): ("speech segment vad tones -o out/a", "a", "tones/u01.wav"),
    ("caffe train", None): ("caffe train --solver solver.prototxt --threads 1", "a_iter_*.caffemodel", "net.prototxt"),
    ("caffe run", "--output"): ("caffe run deploy.prototxt --input x.npy -o out/a.npz", "a.npz", "deploy.caffemodel"),
    ("caffe test", None): ("caffe test --model saving.prototxt --iterations 1", "a.h5", "saving.prototxt"),
    ("caffe time", None): ("caffe time --model saving.prototxt --iterations 1", "a.h5", "saving.prototxt"),
    ("nmt train", "--output"): (f"nmt train {_TEXTS} --units 4 -o out {_QUICKLY}", "vocab.*.en", "t.de"),
    ("nmt translate", "--output"): (
        "nmt translate deen -i t.de -o out/a --trust-vocabulary",
        "a",
        "deen/weights/decmem.bin",
    ),
}
# `ocr review` changes only the text that the user is looking at.
# `shims` writes only into a folder of its own, and refuses any file there that is not a shim.
WITHOUT_OUTPUTS = {"ocr review", "check", "devices", "shims", "nmt score"}
# `--save-lines` is stricter: it never replaces a file, as the tests of `ocr read` check.
# `ocr align` is stricter too: a corrected text stays in place, as its own tests check.
KEEP_CORRECTIONS = {("ocr align", "--output")}
OUTPUT_OPTIONS = {"--output", "--svg", "--overlay", "--report", "OUT"}
# These write only into run folders and caches.
PRIVATE_WRITERS = {
    "files/outputs.py",
    "formats/tesseract/lstmf.py",
    "ocr/data/cache.py",
    "ocr/lstmtraining/trainer.py",
    "opencl/profile.py",
    "pages/alignment/training.py",
    "pages/line_folder.py",
    "review/runs.py",
    "speech/training/cache.py",
    "training/checkpoints.py",
    "training/journal.py",
    "training/run_folder.py",
    "translation/training/corpus.py",
}
each_output = pytest.mark.parametrize(("line", "pattern", "read"), OUTPUTS.values(), ids=map(str, OUTPUTS))


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, {word for option in command.params for word in (*option.opts, option.metavar)}


def test_every_command_and_output_option_is_in_a_table():
    for name, options in commands(typer.main.get_command(app)):
        listed = {option for command, option in (*OUTPUTS, *KEEP_CORRECTIONS) if command == name}
        assert bool(listed) == ("--overwrite" in options) != (name in WITHOUT_OUTPUTS), name
        assert options & OUTPUT_OPTIONS == listed - {None}, name


def test_only_caches_and_run_folders_are_written_past_the_policy():
    root, writers = Path(netwright.__file__).parent, set()
    for path in root.rglob("*.py"):
        imports = (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom))
        names = {alias.name for node in imports if node.module.startswith("netwright.files") for alias in node.names}
        if names & {"atomic", "write_bytes", "replacing"}:
            writers.add(path.relative_to(root).as_posix())
    assert writers == PRIVATE_WRITERS


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("inputs")):
        write_toy_model(folder), write_lines(Path("lines"), 8)
        Path("words.txt").write_text("a line of text")
        speech_toy.write_data(Path("data"), 6), speech_toy.write_graph(Path("graph")), Path("exp").mkdir()
        Path("net.proto").write_text(speech_toy.classifier(speech_toy.MIDDLES["fsmn"]))
        model = speech_toy.classifier(speech_toy.MIDDLES["fsmn"], inputs=speech_toy.WIDTH)
        speech_toy.write_model("exp/final.nnet", model), speech_toy.write_transitions(Path("exp/final.mdl"))
        fsmn_toy.write_detector("vad"), fsmn_toy.write_recordings("tones", 2)
        nmt_toy.write_corpus(Path("t"), 30), nmt_toy.write_random_model("deen")
        caffe_nets.write_job(Path(), solver="max_iter: 2")
        Path("solver.prototxt").write_text(Path("solver.prototxt").read_text().replace('"out"', '"out/a"'))
        Path("deploy.prototxt").write_text(
            caffe_nets.declared(data=(1, 1, 6, 6)) + caffe_nets.convolution("data", "c", 2)
        )
        netwright.caffe.Net("deploy.prototxt", netwright.caffe.TEST).save("deploy.caffemodel")
        np.save("x.npy", np.ones((1, 1, 6, 6), np.float32))
        made_up = caffe_nets.layer("DummyData", "shape { dim: 2 }", "", "x label")
        saving = caffe_nets.layer("HDF5Output", 'file_name: "out/a.h5"', "x label", "", "save")
        Path("saving.prototxt").write_text(made_up + saving)
    return folder


@pytest.fixture
def cli(inputs, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    Path("out").mkdir()

    def cli(line, status=0):
        capfd.readouterr()
        found = run([*shlex.split(line), "--json"])
        printed = capfd.readouterr().out
        assert found == status, printed
        return json.dumps(json.loads(printed)["findings"])

    return cli


def backups():
    return [path for path in Path().rglob("*") if is_backup(path.name)]


def written(pattern):
    return min(Path("out").rglob(pattern))


@each_output
def test_a_changed_file_is_kept_aside_and_a_repeat_keeps_nothing(cli, line, pattern, read):
    cli(line), cli(line)
    assert backups() == []
    written(pattern).write_bytes(b"by hand")
    said = cli(line)
    (kept,) = backups()
    assert kept.read_bytes() == b"by hand" and kept.name in said
    written(pattern).write_bytes(b"by hand again")
    cli(f"{line} --overwrite")
    assert backups() == [kept] and written(pattern).read_bytes() != b"by hand again"


@each_output
def test_an_input_is_never_replaced(cli, line, pattern, read):
    cli(line)
    output, before = written(pattern), Path(read).read_bytes()
    output.unlink()
    output.symlink_to(Path(read).resolve())
    assert "is an input of this command" in cli(f"{line} --overwrite", 1)
    assert Path(read).read_bytes() == before and backups() == []
