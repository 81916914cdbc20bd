"""Small Tesseract models with random weights."""

from dataclasses import replace

import numpy as np

from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.layers import with_bookkeeping
from netwright.formats.tesseract.matrix import Matrix
from netwright.formats.tesseract.model import Model
from netwright.formats.tesseract.network import Recogniser
from netwright.formats.tesseract.vgsl import parse_spec

LETTERS = "abcde"
ALPHABET = Alphabet.build(LETTERS)


def randomised(network, gain=3.0, seed=0):
    """With weights large enough that the outputs vary."""
    random = np.random.default_rng(seed)

    def fill(layer):
        drawn = (random.normal(0, gain / each.shape[1] ** 0.5, each.shape) for each in layer.matrices)
        return replace(layer, matrices=tuple(Matrix(values.astype(np.float32)) for values in drawn))

    return network.mapped(fill)


def random_network(spec, **options):
    return randomised(parse_spec(spec, ALPHABET.classes).network, **options)


def model_of(network, parts=None):
    return Model.assemble(Recogniser(with_bookkeeping(network), b"[note]", ALPHABET.null), ALPHABET, parts or {})


def structure(layer):
    """What decides a tree's arithmetic, apart from the weights."""
    shapes, children = [each.shape for each in layer.matrices], [structure(child) for child in layer.children]
    return layer.kind, layer.inputs, layer.outputs, layer.numbers, shapes, children


def all_weights(network):
    return np.concatenate([each.values().ravel() for layer in network.walk() for each in layer.matrices])
