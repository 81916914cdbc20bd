"""A tiny Kaldi recipe, made on the spot: three words, each one phone with one pdf, and silence between them."""

import gzip
from pathlib import Path

import kaldifst
import numpy as np

from netwright.formats.kaldi.initialisation import initialised
from netwright.formats.kaldi.nnet import write_network
from netwright.formats.kaldi.proto import read_proto
from netwright.formats.kaldi.sink import Sink
from netwright.formats.kaldi.tables import matrix_writer

WORDS, PDFS, WIDTH = ("yes", "no", "maybe"), 4, 4


def layer(kind, inputs, outputs, options=""):
    return f"<{kind}> <InputDim> {inputs} <OutputDim> {outputs} {options}\n"


def affine(inputs, outputs, options=""):
    return layer("AffineTransform", inputs, outputs, f"<BiasMean> 0 <BiasRange> 0.5 <ParamStddev> 0.3 {options}")


def classifier(middle, inputs=3 * WIDTH, outputs=PDFS):
    return affine(inputs, 8) + middle + affine(8, outputs) + layer("Softmax", outputs, outputs)


_MEMORY = "<LOrder> 3 <LStride> 2"
MIDDLES = {
    "dnn": layer("ParametricRelu", 8, 8),
    "fsmn": layer("Fsmn", 8, 8, f"{_MEMORY} <ROrder> 2") + layer("DeepFsmn", 8, 8, "<HidSize> 12 <RStride> 3"),
    "unifsmn": layer("UniFsmn", 8, 8, _MEMORY) + layer("UniDeepFsmn", 8, 8, f"<HidSize> 12 {_MEMORY}"),
    "lstm": layer("LstmProjected", 8, 8, "<CellDim> 8 <ParamRange> 0.4"),
    "blstm": layer("BlstmProjected", 8, 8, "<CellDim> 6 <ParamRange> 0.4"),
    "recurrent": layer("RecurrentComponent", 8, 8, "<ParamScale> 0.3"),
    "splice": layer("Splice", 8, 24, "<BuildVector> -2 0 3 </BuildVector>") + affine(24, 8),
}


def write_model(path, proto, binary=True):
    Path(f"{path}.proto").write_text(proto)
    write_network(initialised(read_proto(f"{path}.proto"), np.random.default_rng(0)), path, binary)
    return path


def utterances(count, seed):
    """Key, words, features and pdf ids. Each of two speakers has an offset that only CMVN takes away."""
    random = np.random.default_rng(seed)
    for number in range(count):
        speaker, words = 2 * number // count, random.integers(0, len(WORDS), 2)
        pdfs = np.repeat([0, words[0] + 1, 0, words[1] + 1, 0], random.integers(4, 8, 5))
        features = 4 * np.eye(WIDTH)[pdfs] + random.normal(5 * speaker, 0.5, (len(pdfs), WIDTH))
        yield f"s{speaker}_{number:03}", [WORDS[word] for word in words], features.astype(np.float32), pdfs


def write_data(folder, count=40, seed=0, change=lambda made: made):
    """`change` may spoil the list of utterances."""
    folder.mkdir(parents=True, exist_ok=True)
    made = change(list(utterances(count, seed)))
    with matrix_writer(f"ark,scp:{folder}/feats.ark,{folder}/feats.scp") as write:
        for key, _, features, _ in made:
            write(key, features)
    tables = {
        "text": [(key, *words) for key, words, _, _ in made],
        "utt2spk": [(key, key[:2]) for key, *_ in made],
        "pdf.ark": [(key, *pdfs) for key, _, _, pdfs in made if pdfs is not None],
        "post.ark": [(key, *(f"[ {pdf} 1 ]" for pdf in pdfs)) for key, _, _, pdfs in made if pdfs is not None],
        "cmvn.scp": [(speaker, folder / f"{speaker}.cmvn") for speaker in ("s0", "s1")],
    }
    for name, rows in tables.items():
        (folder / name).write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    for speaker, path in tables["cmvn.scp"]:
        own = np.concatenate([features for key, _, features, _ in utterances(count, seed) if key[:2] == speaker])
        sink = Sink(binary=True)
        sink.array(np.array([[*own.sum(0), len(own)], [*np.square(own).sum(0), 0]], np.float64))
        path.write_bytes(bytes(sink))
    return folder


def write_alignments(folder, count=40, seed=0):
    """The same labels as transition ids: each pdf's self-loop."""
    folder.mkdir(exist_ok=True)
    lines = [f"{key} {' '.join(map(str, 2 * pdfs + 1))}\n" for key, _, _, pdfs in utterances(count, seed)]
    for job in (1, 2):
        (folder / f"ali.{job}.gz").write_bytes(gzip.compress("".join(lines[job - 1 :: 2]).encode()))
    write_transitions(folder / "final.mdl")
    return folder


def write_transitions(path):
    states = "<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State>\n<State> 1 </State>"
    topology = f"<Topology>\n<TopologyEntry>\n<ForPhones> 1 2 3 4 </ForPhones>\n{states}\n</TopologyEntry>\n</Topology>"
    triples = "".join(f"{pdf + 1} 0 {pdf}\n" for pdf in range(PDFS))
    path.write_text(f"<TransitionModel>\n{topology}\n<Triples> {PDFS}\n{triples}</Triples>\n</TransitionModel>\n")


def write_graph(folder):
    folder.mkdir(exist_ok=True)
    arcs = ["0 0 1 0"]
    for word in range(1, len(WORDS) + 1):
        arcs += [f"0 {word} {2 * word + 1} {word} 0.3", f"{word} {word} {2 * word + 1} 0", f"{word} 0 1 0"]
    kaldifst.compile("\n".join([*arcs, "0"])).write(str(folder / "HCLG.fst"))
    (folder / "words.txt").write_text("".join(f"{word} {at}\n" for at, word in enumerate(("<eps>", *WORDS))))
    write_transitions(folder / "final.mdl")
    return folder
