"""Made-up data for each job, of about the sizes that real data has, in the working directory."""

import string
from pathlib import Path

import h5py
import numpy as np

from netwright.formats.kaldi.tables import matrix_writer

BINS, PDFS, WORDS, SIDE = 40, 500, 4000, 96


def made_up_words(count: int, seed: int) -> list[str]:
    random = np.random.default_rng(seed)
    return ["".join(random.choice(list(string.ascii_lowercase), random.integers(2, 10))) for _ in range(count)]


def write_lines(name: str, lines: list[str]) -> None:
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_book_lines(name: str, count: int, seed: int) -> None:
    """Of some fifty characters."""
    words, random = made_up_words(WORDS, 0), np.random.default_rng(seed)
    write_lines(name, [" ".join(random.choice(words, 8)).capitalize() + "." for _ in range(count)])


def write_speech(name: str, utterances: int, seed: int) -> None:
    """A Kaldi data folder with utterances of 2 to 6 seconds, in which each pdf has a mean of its own."""
    Path(name).mkdir()
    means, random = np.random.default_rng(0).normal(size=(PDFS, BINS)), np.random.default_rng(seed)
    alignments, posteriors = [], []
    with matrix_writer(f"ark,scp:{name}/feats.ark,{name}/feats.scp") as write:
        for key in (f"{name}{number:05}" for number in range(utterances)):
            pdfs = random.integers(0, PDFS, random.integers(40, 120)).repeat(5)
            write(key, random.normal(means[pdfs], 2).astype(np.float32))
            alignments.append(" ".join([key, *map(str, pdfs)]))
            posteriors.append(" ".join([key, *(f"[ {pdf} 1 ]" for pdf in pdfs)]))
    write_lines(f"{name}/pdf.ark", alignments)
    write_lines(f"{name}/post.ark", posteriors)


def write_proto(name: str, inputs: int, layers: list[tuple[str, int, str]]) -> None:
    """Each layer is its kind, its outputs and its options. An output layer for the pdfs follows them."""
    lines = []
    for kind, outputs, options in (*layers, ("AffineTransform", PDFS, "<Xavier> 1"), ("Softmax", PDFS, "")):
        lines.append(f"<{kind}> <InputDim> {inputs} <OutputDim> {outputs} {options}")
        inputs = outputs
    write_lines(name, lines)


def write_discs(name: str, count: int, seed: int) -> np.ndarray:
    """Noisy images of discs with their masks, as HDF5, and the list NAME.txt. Gives the images."""
    random, places = np.random.default_rng(seed), np.indices((SIDE, SIDE))
    centres, radii = random.uniform(0.2, 0.8, (count, 2, 1, 1)), random.uniform(0.1, 0.3, (count, 1, 1, 1))
    masks = (np.linalg.norm(places / SIDE - centres, axis=1, keepdims=True) < radii).astype(np.float32)
    images = masks + random.normal(-0.5, 1, (count, 3, SIDE, SIDE)).astype(np.float32)
    with h5py.File(f"{name}.h5", "w") as file:
        file["data"], file["label"] = images, masks
    write_lines(f"{name}.txt", [f"{name}.h5"])
    return images


def write_segmentation_net(name: str, batch: int) -> None:
    layers = [
        f'name: "data" type: "HDF5Data" top: "data" top: "label" include {{ phase: {phase} }} '
        f'hdf5_data_param {{ source: "{phase}.txt" batch_size: {batch} }}'
        for phase in ("TRAIN", "TEST")
    ]
    for bottom, top, outputs in (("data", "a", 32), ("a", "b", 32), ("b", "c", 32), ("c", "score", 2)):
        settings = f'num_output: {outputs} kernel_size: 3 pad: 1 weight_filler {{ type: "msra" }}'
        wiring = f'bottom: "{bottom}" top: "{top}"'
        layers.append(f'name: "{top}" type: "Convolution" {wiring} convolution_param {{ {settings} }}')
        if top != "score":
            layers.append(f'name: "{top}_relu" type: "ReLU" bottom: "{top}" top: "{top}"')
    layers.append('name: "loss" type: "SoftmaxWithLoss" bottom: "score" bottom: "label" top: "loss"')
    write_lines(name, [f"layer {{ {layer} }}" for layer in layers])


def write_pairs(name: str, count: int, seed: int) -> None:
    """NAME.source and NAME.target. Words are as unevenly common as real ones, and neighbours change places."""
    sources, targets, random = made_up_words(WORDS, 1), made_up_words(WORDS, 2), np.random.default_rng(seed)
    shares = 1 / np.arange(1, WORDS + 1)
    lengths = 2 * random.integers(3, 11, count)
    words = random.choice(WORDS, lengths.sum(), p=shares / shares.sum())
    for ending, vocabulary, ids in (("source", sources, words), ("target", targets, words.reshape(-1, 2)[:, ::-1])):
        sentences = np.split(np.array(vocabulary)[ids.ravel()], np.cumsum(lengths)[:-1])
        write_lines(f"{name}.{ending}", [" ".join(sentence) for sentence in sentences])
