"""One small, sound file of every kind that the toolkits have, made without training."""

import io
import pickle
import tarfile
import wave
import zipfile
from collections import Counter
from pathlib import Path

import caffe_nets
import nmt_toy
import numpy as np
import speech_toy
from PIL import Image
from toy import ALPHABET, TINY_SPEC, write_lines

from netwright import caffe
from netwright.formats.caffe.weights import SolverState, write_solver_state
from netwright.formats.kaldi.sink import Sink
from netwright.formats.tesseract.checkpoint import Counters, Trainer, checkpoint_bytes
from netwright.formats.tesseract.lstmf import line_record, write_lstmf
from netwright.formats.tesseract.model import write_model
from netwright.imaging.decoding import read_image
from netwright.ocr.initial_network import Start
from netwright.ocr.training.packaging import packager

_PAGE = """<PcGts xmlns="http://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15">
<Page imageFilename="0000.png"><TextRegion><TextLine><Coords points="0,0 55,0 55,15 0,15"/>
<TextEquiv><Unicode>AB</Unicode></TextEquiv></TextLine></TextRegion></Page></PcGts>"""


def untrained_model(spec=TINY_SPEC, characters=ALPHABET):
    start = Start.of(None, spec, None).network_for(set(characters), seed=0)
    return packager(start, set(characters), None, [characters[:4]], None, Counter())[0](start.lowered.weights)


def write_supported():
    """Into the working directory. Gives each file's name and what `show` calls it, or None for a model."""
    return _tesseract() | _kaldi() | _caffe() | _translation()


def _tesseract():
    write_lines(Path(), 2)
    write_model(model := untrained_model(), Path("toy.traineddata"))
    write_model(model, Path("toy.lstm"))
    trainer = Trainer(Counters(1, 1, 0, [[0.1] * 4]), model.alphabet)
    Path("toy.checkpoint").write_bytes(checkpoint_bytes(model.recogniser, trainer, 0.001))
    write_lstmf(Path("lines.lstmf"), [line_record(read_image(Path("0000.png")), "AB")] * 2)
    Path("list.txt").write_text("0000.png\n0001.png\n")
    Path("page.xml").write_text(_PAGE)
    for name in ("scan.png", "scan.pdf"):
        Image.effect_noise((20, 400), 60).save(name)
    pages = dict.fromkeys(("scan.png", "scan.pdf"), "a scan")
    models = dict.fromkeys(("toy.traineddata", "toy.lstm", "toy.checkpoint"))
    return models | pages | dict.fromkeys(("lines.lstmf", "list.txt", "page.xml"), "lines")


def _kaldi():
    proto = speech_toy.classifier(
        speech_toy.MIDDLES["fsmn"] + speech_toy.MIDDLES["lstm"] + speech_toy.MIDDLES["splice"]
    )
    speech_toy.write_model("binary.nnet", proto), speech_toy.write_model("text.nnet", proto, binary=False)
    (
        speech_toy.write_data(Path("data"), 2),
        speech_toy.write_alignments(Path("ali"), 2),
        speech_toy.write_graph(Path("g")),
    )
    (sink := Sink(binary=True)).array(np.ones(speech_toy.PDFS))
    Path("pdf.counts").write_bytes(bytes(sink))
    Path("cmvn.stats").write_bytes(Path("data/s0.cmvn").read_bytes())
    return {
        **dict.fromkeys(("binary.nnet", "text.nnet", "text.nnet.proto")),
        **dict.fromkeys(("data/feats.ark", "data/feats.scp", "data/pdf.ark", "data/post.ark", "ali/ali.1.gz"), "table"),
        "g/HCLG.fst": "FST",
        "g/final.mdl": "transition model",
        "pdf.counts": "counts",
        "cmvn.stats": "matrix",
    }


def _caffe():
    caffe_nets.write_job(Path())
    body = caffe_nets.convolution("data", "conv", 4) + caffe_nets.layer("InnerProduct", "num_output: 3", "conv", "fc")
    Path("deploy.prototxt").write_text(caffe_nets.declared(data=(1, 1, 6, 6)) + body)
    net = caffe.Net("deploy.prototxt", caffe.TEST)
    net.save("deploy.caffemodel"), net.save_hdf5("deploy.caffemodel.h5")
    for name in ("1.solverstate", "1.solverstate.h5"):
        state = SolverState(1, "deploy.caffemodel", [np.zeros((4, 1, 3, 3), np.float32)])
        write_solver_state(Path(name), state, name.endswith("h5"))
    Path("mean.binaryproto").write_bytes(caffe.io.array_to_blobproto(np.ones((1, 1, 6, 6))).SerializeToString())
    return {
        **dict.fromkeys(("deploy.prototxt", "solver.prototxt", "deploy.caffemodel", "deploy.caffemodel.h5")),
        **dict.fromkeys(("1.solverstate", "1.solverstate.h5"), "solver's state"),
        "mean.binaryproto": "mean",
        "train0.h5": "HDF5 data",
        "train.txt": "list of HDF5 files",
    }


def _translation():
    nmt_toy.write_random_model("deen")
    return dict.fromkeys(("deen/weights/encembed.bin", "deen/weights/encrnn.bin"), "weight files")


def foreign():
    """Files that people take for models, by what they are to be called."""
    zipped, tarred, sound, array = (io.BytesIO() for _ in range(4))
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("model/data.pkl", b"")
    with tarfile.open(fileobj=tarred, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model"))
    with wave.open(sound, "w") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
    np.save(array, np.zeros(3))
    return {
        "PyTorch": zipped.getvalue(),
        "tar archive": tarred.getvalue(),
        "recording": sound.getvalue(),
        "NumPy": array.getvalue(),
        "pickle": pickle.dumps({}),
        "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
        "web page": b"\n<!DOCTYPE html>\n<html></html>",
        "safetensors": (10).to_bytes(8, "little") + b'{"a":{}}  ',
        "ONNX": b"\x08\x08\x12\x09netwright:\x00",
        "UTF-16": "layer { }".encode("utf-16"),
        "box file": b"A 0 0 10 10 0\nB 10 0 20 10 0\n",
        "plain text": b"Dear reader,\nthis is no model.\n",
        "binary": bytes(range(250, 0, -1)),
        "only zeros": bytes(9000),
    }
