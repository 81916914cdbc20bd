"""Trains an FSMN acoustic model on made-up features of three words, then decodes. It needs netwright[speech]."""

import struct
from pathlib import Path

import kaldifst
import numpy as np
from common import QUICK, netwright, start

WORDS = ("yes", "no", "maybe")
PDFS, BINS = 1 + len(WORDS), 8  # each word is one phone with one pdf, and pdf 0 is silence
SPECTRA = np.random.default_rng(0).normal(size=(PDFS, BINS))
PROTO = f"""<NnetProto>
<AffineTransform> <InputDim> {3 * BINS} <OutputDim> 32 <BiasMean> 0 <BiasRange> 0 <ParamStddev> 0.1
<ParametricRelu> <InputDim> 32 <OutputDim> 32
<Fsmn> <InputDim> 32 <OutputDim> 32 <LOrder> 5 <ROrder> 3 <LStride> 1 <RStride> 1
<AffineTransform> <InputDim> 32 <OutputDim> {PDFS} <BiasMean> 0 <BiasRange> 0 <ParamStddev> 0.1
<Softmax> <InputDim> {PDFS} <OutputDim> {PDFS}
</NnetProto>
"""


def write_data(folder: Path, count: int, seed: int) -> None:
    """A Kaldi data folder: the features, each frame's pdf, and the words."""
    folder.mkdir(parents=True, exist_ok=True)
    random, tables = np.random.default_rng(seed), {"feats.scp": "", "pdf.ark": "", "text": ""}
    with (folder / "feats.ark").open("wb") as archive:
        for key in (f"{folder.name}{number:04}" for number in range(count)):
            words = random.integers(1, PDFS, 3)
            pdfs = np.repeat([0, words[0], 0, words[1], 0, words[2], 0], random.integers(10, 20, 7))
            features = SPECTRA[pdfs] + random.normal(0, 1.5, (len(pdfs), BINS))
            archive.write(f"{key} ".encode())
            tables["feats.scp"] += f"{key} {archive.name}:{archive.tell()}\n"
            archive.write(b"\0BFM " + struct.pack("<bibi", 4, len(pdfs), 4, BINS) + features.astype("<f4").tobytes())
            tables["pdf.ark"] += f"{key} {' '.join(map(str, pdfs))}\n"
            tables["text"] += f"{key} {' '.join(WORDS[word - 1] for word in words)}\n"
    for name, text in tables.items():
        (folder / name).write_text(text)


def write_graph(folder: Path) -> None:
    """What utils/mkgraph.sh would make of a loop over the words. Transition 2 * pdf + 1 is that pdf's self-loop."""
    folder.mkdir(exist_ok=True)
    arcs = ["0 0 1 0"]
    for word in range(1, PDFS):
        arcs += [f"0 {word} {2 * word + 1} {word} 1", f"{word} {word} {2 * word + 1} 0", f"{word} 0 1 0"]
    kaldifst.compile("\n".join([*arcs, "0"])).write(str(folder / "HCLG.fst"))
    (folder / "words.txt").write_text("".join(f"{word} {number}\n" for number, word in enumerate(("<eps>", *WORDS))))
    (folder / "final.mdl").write_text(f"""<TransitionModel>
<Topology> <TopologyEntry> <ForPhones> {" ".join(str(pdf + 1) for pdf in range(PDFS))} </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.9 <Transition> 1 0.1 </State> <State> 1 </State>
</TopologyEntry> </Topology>
<Triples> {PDFS} {" ".join(f"{pdf + 1} 0 {pdf}" for pdf in range(PDFS))} </Triples>
</TransitionModel>
""")


if __name__ == "__main__":
    start("speech")
    for seed, (name, count) in enumerate((("train", 40 if QUICK else 600), ("cv", 20), ("test", 20))):
        write_data(Path("data", name), count, seed)
    write_graph(Path("graph"))
    Path("fsmn.proto").write_text(PROTO)
    netwright("check fsmn.proto data/train data/cv graph")
    netwright(
        f"speech train --proto fsmn.proto --data data/train --cv data/cv --output model --epochs {1 if QUICK else 5}"
    )
    netwright("show model")
    netwright("speech decode model --data data/test --graph graph --output words.txt")
    netwright("export model --output model.onnx")
