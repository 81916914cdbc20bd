"""The network and the search, against an independent NumPy version of the sample."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from nmt_toy import END, START, Sample, log_softmax, write_random_model

import netwright
from netwright.formats.nmt.folder import read_folder
from netwright.translation.decoder import Decoder, State, padded
from netwright.translation.search import Search, beam_search

SOURCES = [[3, 8, 0, 5], [4], [6, 6, 7], [8, 3], [5, 4, 3, 7, 7, 0]]
GENERATIONS = pytest.mark.parametrize("generation", ["v4", "v6"])
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def searched(sources, search, generation="v6", device="cpu", int8=False):
    network = read_folder(Path("model")).network
    decoder = Decoder(network.sizes, network.weights(), generation, search.words_per_beam, device, int8)
    return beam_search(decoder, sources, search, generation, START, END)


@GENERATIONS
@pytest.mark.parametrize("layers", [1, 3])
def test_logits_in_torch(generation, layers):
    sample = Sample(write_random_model("model", layers=layers), generation == "v6")
    words = np.random.default_rng(0).integers(7, size=(len(SOURCES), 5))
    module = netwright.load("model", generation=generation).to_torch()
    logits = module(torch.tensor(padded(SOURCES, 4)), torch.tensor(words), source=list(map(len, SOURCES)))
    for source, own, ours in zip(SOURCES, words, logits.detach(), strict=True):
        np.testing.assert_allclose(ours, sample.logits(source, own), atol=5e-5)


@GENERATIONS
@pytest.mark.parametrize("count", [1, 5])
def test_the_export_runs_on_onnxruntime_alone(cli, generation, count):
    sample = Sample(write_random_model("model"), generation == "v6")
    assert cli(f"export model --output onnx --generation {generation}")["output"] == "onnx"
    encoder, step = (onnxruntime.InferenceSession(f"onnx/{name}.onnx") for name in ("encoder", "step"))
    assert json.loads(step.get_modelmeta().custom_metadata_map["vocabulary"])[:4] == ["<unk>", "<s>", "</s>", "e3"]
    sources, words = SOURCES[:count], [START, 5, 3]
    feed = {"source_lengths": np.array(list(map(len, sources)))}
    results = encoder.run(None, feed | {"source": padded(sources)})
    feed |= {output.name: value for output, value in zip(encoder.get_outputs(), results, strict=True)}
    for at, word in enumerate(words):
        ours, weights, *state = step.run(None, feed | {"words": np.full((count, 1), word)})
        feed |= {each.name.removeprefix("next_"): own for each, own in zip(step.get_outputs()[2:], state, strict=True)}
        np.testing.assert_allclose(ours[:, 0], [log_softmax(sample.logits(s, words)[at]) for s in sources], atol=2e-5)
        assert [np.count_nonzero(row) for row in weights] == list(map(len, sources))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
@pytest.mark.parametrize("beam", [1, 2, 4])
@GENERATIONS
def test_the_search_follows_the_samples_rules(generation, beam, device):
    for seed in range(3):
        sample = Sample(write_random_model("model", spread=1.5, seed=seed), generation == "v6")
        for source, (ours,) in zip(SOURCES, searched(SOURCES, Search(beam), generation, device), strict=True):
            score, words = sample.search(source, beam, generation)
            assert (ours.ids, ours.score) == (words, pytest.approx(score, abs=1e-3))


class Bigrams:
    """After word 4, `</s>` is the best word, but only third among all extensions."""

    def start(self, sentences):
        return State([1], [], [])

    def step(self, words, state):
        table = {START: {3: 0.5, 4: 0.3}, 3: {5: 0.5, 6: 0.45}, 4: {END: 0.7, 5: 0.3}}
        rows = [table.get(word, {END: 0.5, 3: 0.1}) for word in words[0]]
        return np.log([[list(row.values()) for row in rows]]), np.array([[list(row) for row in rows]]), state


def test_the_generations_notice_the_end_at_different_times():
    found = [beam_search(Bigrams(), [[3] * 9], Search(2), each, START, END)[0][0].ids for each in ("v4", "v6")]
    assert found == [(4, END), (3, 5, END)]


@pytest.mark.parametrize(("penalty", "least"), [(0, 0), (1.5, 0), (0, 3)])
@GENERATIONS
def test_a_wide_beam_finds_what_exhaustive_search_does(generation, penalty, least):
    sample = Sample(write_random_model("model", words=(9, 4), spread=2), generation == "v6")
    search, sources = Search(100, 6, penalty, least, 4), [[3, 8], [7, 4, 4]]
    for source, ours in zip(sources, searched(sources, search, generation), strict=True):
        every = [(total / search.divisor(len(ids)), ids) for total, ids in sample.every_translation(source, 4)]
        best = sorted((each for each in every if len(each[1]) >= least), reverse=True)[:6]
        assert [each.ids for each in ours] == [ids for _, ids in best]
        np.testing.assert_allclose([each.score for each in ours], [score for score, _ in best], atol=1e-4)


@pytest.mark.parametrize("int8", [False, True])
def test_a_sentence_is_the_same_alone_and_in_a_batch(int8):
    write_random_model("model", units=16, words=(9, 30))
    together = searched(SOURCES, Search(n_best=2), int8=int8)
    for source, ours in zip(SOURCES, together, strict=True):
        (alone,) = searched([source], Search(n_best=2), int8=int8)
        assert [each.ids for each in alone] == [each.ids for each in ours]
        assert alone[0].score == pytest.approx(ours[0].score, abs=1e-3)


def test_a_long_sentence_does_not_underflow():
    write_random_model("model", words=(9, 50), spread=0.1)
    ((found,),) = searched([[3] * 60], Search(min_length=120))
    assert len(found.ids) == 120 and -500 < found.score < -104  # the smallest float is about e to the -103


def test_the_decoder_runs_on_torchs_engine_too(monkeypatch):
    """As on a GPU, where the state stays in tensors."""
    write_random_model("model")
    expected = searched(SOURCES, Search())
    monkeypatch.setattr("netwright.engines.torch.session.select_device", lambda name: torch.device("cpu"))
    assert [own[0].ids for own in searched(SOURCES, Search(), device="cuda")] == [own[0].ids for own in expected]
