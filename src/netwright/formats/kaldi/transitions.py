"""The transition model at the head of `final.mdl`: which pdf each transition id stands for."""

import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Pathish
from netwright.formats.kaldi.arrays import read_integers
from netwright.formats.kaldi.channels import reading
from netwright.formats.kaldi.source import Source

MAX_TRANSITIONS = 10_000_000
_Entry = list[list[int]]  # for each HMM state, the states that its arcs lead to


@dataclass(frozen=True)
class Transitions:
    """Transition ids count from 1, so `pdfs[id - 1]` is an id's pdf."""

    path: str
    pdfs: NDArray[np.int32]

    @property
    def pdf_count(self) -> int:
        return int(self.pdfs.max(initial=-1)) + 1


def read_transitions(name: Pathish) -> Transitions:
    with reading(name) as source:
        source.begin_object()
        source.expect("<TransitionModel>")
        source.expect("<Topology>")
        topology = _binary_topology(source) if source.binary else _text_topology(source)
        source.expect("</Topology>")
        kind, pdfs = source.expect("<Triples>", "<Tuples>"), list[int]()
        for _ in range(source.count("the number of states")):
            phone, state, onward = (source.count("a state") for _ in range(3))
            looping = source.count("a state") if kind == "<Tuples>" else onward
            if state >= len(topology.get(phone, ())):
                raise source.failure(f"has state {state} of phone {phone}, which its topology lacks")
            pdfs += [looping if target == state else onward for target in topology[phone][state]]
            if len(pdfs) > MAX_TRANSITIONS or max(onward, looping) > MAX_TRANSITIONS:
                raise source.failure(f"has more transitions or pdfs than the limit of {MAX_TRANSITIONS:,}")
        source.expect(f"</{kind[1:]}")
        return Transitions(os.fspath(name), np.array(pdfs, np.int32))


def _binary_topology(source: Source) -> dict[int, _Entry]:
    read_integers(source, "the phones")
    entry_of_phone = read_integers(source, "the phones' entries")
    # A count of -1 announces that each state has a second pdf class, for its self-loop.
    count = source.integer("the number of entries")
    count, classes = (source.count("the number of entries"), 2) if count == -1 else (count, 1)

    def state() -> list[int]:
        for _ in range(classes):
            source.integer("a pdf class")
        return [_arc(source) for _ in range(source.count("the number of arcs"))]

    entries = [[state() for _ in range(source.count("the number of states"))] for _ in range(count)]
    return {phone: entries[index] for phone, index in enumerate(entry_of_phone) if 0 <= index < count}


def _text_topology(source: Source) -> dict[int, _Entry]:
    topology: dict[int, _Entry] = {}
    while source.peek_word() == "<TopologyEntry>":
        source.word("an entry")
        source.expect("<ForPhones>")
        entry: _Entry = []
        while (word := source.word("the phones")) != "</ForPhones>":
            topology[source.parse_integer(word, "a phone")] = entry
        while source.expect("<State>", "</TopologyEntry>") == "<State>":
            source.integer("a state")
            entry.append([])
            tokens = ("<Transition>", "<PdfClass>", "<ForwardPdfClass>", "<SelfLoopPdfClass>", "</State>")
            while (token := source.expect(*tokens)) != "</State>":
                if token == "<Transition>":
                    entry[-1].append(_arc(source))
                else:
                    source.integer("a pdf class")
    return topology


def _arc(source: Source) -> int:
    target = source.integer("an arc")
    source.real("an arc's probability")
    return target
