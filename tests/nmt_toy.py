"""sampleNMT's files and equations, from its description and with none of netwright's code; and a toy language."""

import struct
from pathlib import Path

import numpy as np

VOCABULARIES = ("vocab.bpe.32000.de", "vocab.bpe.32000.en")
TEXTS = ("newstest2015.tok.bpe.32000.de", "newstest2015.tok.bpe.32000.en")
START, END = 1, 2


def blob(payload, *metadata):
    tail = struct.pack(f"<{len(metadata) + 1}i", *metadata, len(metadata))
    return np.asarray(payload, "<f4").tobytes() + tail + b"trtsamplenmt"


def write_random_model(folder, units=6, layers=2, words=(9, 7), spread=1.0, seed=0):
    random, folder = np.random.default_rng(seed), Path(folder)
    lstm = layers * 8 * units * (units + 1)
    files = {
        "encembed": (words[0] * units, words[0], units),
        "decembed": (words[1] * units, words[1], units),
        "encrnn": (lstm, 0, layers, units),
        "decrnn": (lstm + 4 * units * units, 0, layers, units),
        "decmem": (units * units, units, units),
        "decatt": (2 * units * units, 2 * units, units),
        "decproj": (units * words[1], units, words[1]),
    }
    (folder / "weights").mkdir(parents=True, exist_ok=True)
    for name, (count, *sizes) in files.items():
        values = (random.random(count, np.float32) * 2 - 1) * spread
        (folder / f"weights/{name}.bin").write_bytes(blob(values, 0, *sizes))
    for name, letter, count in zip(VOCABULARIES, "de", words, strict=True):
        write_lines(folder / name, ["<unk>", "<s>", "</s>", *(f"{letter}{number}" for number in range(3, count))])
    return folder


def write_lines(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def lines_of(path):
    return Path(path).read_text(encoding="utf-8").split("\n")[:-1]


class Sample:
    """One sentence and one hypothesis at a time, in doubles."""

    def __init__(self, folder, tanh=True):
        self.tanh, self.files = tanh, {}
        for path in Path(folder, "weights").glob("*.bin"):
            data = path.read_bytes()
            (count,) = struct.unpack("<i", data[-16:-12])
            number_type, *sizes = struct.unpack(f"<{count}i", data[-16 - 4 * count : -16])
            assert data[-12:] == b"trtsamplenmt" and number_type == 0
            values = np.frombuffer(data[: -16 - 4 * count], "<f4").astype(float)
            self.files[path.stem] = self._layers(values, *sizes[1:], path.stem) if count == 4 else values.reshape(sizes)

    @staticmethod
    def _layers(values, layers, units, name):
        kernels = []
        for layer in range(layers):
            for width in (units * (2 if (name, layer) == ("decrnn", 0) else 1), units):
                kernel, values = np.split(values, [4 * units * width])
                kernels.append(kernel.reshape(4, units, width))
        return list(zip(kernels[::2], kernels[1::2], values.reshape(layers, 2, 4, units), strict=True))

    def _advance(self, name, x, state):
        after = []
        for (kernel, recurrent, biases), (h, c) in zip(self.files[name], state, strict=True):
            forget, admit, candidate, reveal = kernel @ x + recurrent @ h + biases[0] + biases[1]
            c = c / (1 + np.exp(-forget)) + np.tanh(candidate) / (1 + np.exp(-admit))
            after.append((x := np.tanh(c) / (1 + np.exp(-reveal)), c))
        return after

    def logits(self, source, words):
        """After each of `words`, which begin with <s>."""
        attention = np.zeros(len(self.files["decmem"]))
        state, memory, rows = [(attention, attention)] * len(self.files["encrnn"]), [], []
        for word in source:
            state = self._advance("encrnn", self.files["encembed"][word], state)
            memory.append(state[-1][0])
        for word in words:
            state = self._advance("decrnn", np.concatenate([self.files["decembed"][word], attention]), state)
            weights = np.exp(log_softmax(np.array(memory) @ self.files["decmem"] @ state[-1][0]))
            attention = np.concatenate([state[-1][0], weights @ memory]) @ self.files["decatt"]
            attention = np.tanh(attention) if self.tanh else attention
            rows.append(attention @ self.files["decproj"])
        return np.array(rows)

    def extensions(self, source, words, score):
        following = log_softmax(self.logits(source, [START, *words])[-1])
        return sorted(((score + each, (*words, word)) for word, each in enumerate(following)), reverse=True)

    def every_translation(self, source, limit, words=(), score=0.0):
        for total, longer in self.extensions(source, words, score):
            if longer[-1] == END or len(longer) == limit:
                yield total, longer
            else:
                yield from self.every_translation(source, limit, longer, total)

    def search(self, source, width, generation):
        beams, best = [(0.0, ())], (-np.inf, ())
        while beams:
            offers = [each for score, words in beams for each in self.extensions(source, words, score)[:width]]
            beams = []
            for score, words in sorted(offers, reverse=True)[: width if generation == "v6" else None]:
                if score <= best[0]:
                    break
                if words[-1] == END or len(words) == 2 * len(source):
                    best = score, words
                elif len(beams) < width:
                    beams.append((score, words))
        return best


def log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def write_corpus(stem, count, seed=0, words=120):
    """Word for word, with some words far commoner than others."""
    random, shares = np.random.default_rng(seed), 1 / np.arange(3, words + 3)
    sentences = [random.choice(words, random.integers(3, 7), p=shares / shares.sum()) for _ in range(count)]
    for ending, name in (("de", "wort"), ("en", "word")):
        write_lines(f"{stem}.{ending}", [" ".join(f"{name}{number}" for number in each) for each in sentences])


def shuffle_vocabulary(path, first=3, seed=0):
    tokens = lines_of(path)
    write_lines(path, [*tokens[:first], *np.random.default_rng(seed).permutation(tokens[first:])])
