"""Dictionaries: acyclic graphs whose paths spell words as unichar ids (dict/dawg.h).

A node is a run of edges, and is named by the index of its first. The root is node 0, so a `target` of 0 means none.
"""

import struct
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Pathish
from netwright.files.binary import Reader
from netwright.formats.tesseract.unicharset import MAX_UNICHARS

MAX_EDGES = 20_000_000
MAX_WORD_LENGTH = 500

_MAGIC = 42
_HEADER = struct.Struct("<hii")
_LAST_OF_NODE, _BACKWARD, _WORD_END = 1, 2, 4
_FLAG_BITS = 3


@dataclass(frozen=True, eq=False)
class Dawg:
    """Each edge packs, from the low bits up, a unichar id, the flags and the target node."""

    unichar_count: int
    edges: NDArray[np.int64]

    @property
    def unichars(self) -> NDArray[np.int64]:
        return self.edges & ((1 << _id_bits(self.unichar_count)) - 1)

    @property
    def flags(self) -> NDArray[np.int64]:
        return (self.edges >> _id_bits(self.unichar_count)) & ((1 << _FLAG_BITS) - 1)

    @property
    def targets(self) -> NDArray[np.int64]:
        return self.edges >> (_id_bits(self.unichar_count) + _FLAG_BITS)

    def to_bytes(self) -> bytes:
        return _HEADER.pack(_MAGIC, self.unichar_count, len(self.edges)) + self.edges.astype("<i8").tobytes()

    def node(self, first_edge: int) -> Iterator[tuple[int, int, bool]]:
        """Each edge's unichar and target, and whether it ends a word."""
        bits = _id_bits(self.unichar_count)
        for edge in map(int, self.edges[first_edge:]):
            yield edge & ((1 << bits) - 1), edge >> (bits + _FLAG_BITS), bool(edge >> bits & _WORD_END)
            if edge >> bits & _LAST_OF_NODE:
                return

    def words(self) -> Iterator[tuple[int, ...]]:
        """One at a time, since a small graph can hold more words than memory does."""
        unichars, flags, targets = self.unichars.tolist(), self.flags.tolist(), self.targets.tolist()
        pending: list[tuple[tuple[int, ...], int]] = [((), 0)]
        while pending:
            stem, edge = pending.pop()
            word = (*stem, unichars[edge])
            if flags[edge] & _WORD_END:
                yield word
            if not flags[edge] & _LAST_OF_NODE:
                pending.append((stem, edge + 1))
            if targets[edge]:
                pending.append((word, targets[edge]))

    def sample(self, counts: Mapping[int, int], random: np.random.Generator) -> list[list[int]]:
        """For each length, so many words, all equally likely. A length that no word has gives none."""
        is_last, targets = (self.flags & _LAST_OF_NODE) != 0, self.targets
        past_node = (np.flatnonzero(is_last) + 1)[np.cumsum(is_last) - is_last]
        # before[n][edge] counts the endings of n + 1 unichars that begin with the edges before this one.
        endings, before = ((self.flags & _WORD_END) != 0).astype(np.float64), []
        for _ in range(max(counts)):
            before.append(np.concatenate([[0], endings.cumsum()]))
            endings = np.where(targets, before[-1][past_node[targets]] - before[-1][targets], 0)
        words, unichars = [], self.unichars
        for length, count in counts.items():
            if not before[length - 1][past_node[0]]:
                continue
            nodes, path = np.zeros(count, np.int64), []
            for totals in reversed(before[:length]):
                edges = totals.searchsorted(random.uniform(totals[nodes], totals[past_node[nodes]]), side="right") - 1
                edges = np.minimum(edges, past_node[nodes] - 1)  # against rounding
                path.append(unichars[edges])
                nodes = targets[edges]
            words += np.stack(path, axis=1).tolist()
        return words


def read_dawg(reader: Reader, allow_loops: bool = False) -> Dawg:
    """Looking for loops takes most of the time, and they do no harm to one who only follows given words."""
    start = reader.offset
    magic, unichar_count, edge_count = reader.unpack("hii", "the dictionary's header")
    if magic != _MAGIC:
        raise reader.failure(f"the dictionary begins with {magic}, not {_MAGIC}", offset=start)
    if not 1 <= unichar_count <= MAX_UNICHARS:
        message = f"the dictionary claims {unichar_count:,} characters, not 1 to {MAX_UNICHARS:,}"
        raise reader.failure(message, offset=start + 2)
    if not 1 <= edge_count <= MAX_EDGES:
        raise reader.failure(f"the dictionary claims {edge_count:,} edges, not 1 to {MAX_EDGES:,}", offset=start + 6)
    dawg = Dawg(unichar_count, reader.array("<i8", edge_count, "the dictionary's list of edges"))
    for edges, problem in _faults(dawg, allow_loops):
        if len(edges):
            offset = start + _HEADER.size + dawg.edges.itemsize * int(edges[0])
            raise reader.failure(f"edge {edges[0]:,} of the dictionary {problem}", offset=offset)
    return dawg


def resized(data: bytes, unichar_count: int, path: Pathish | None = None) -> bytes:
    """The same words for a character set of `unichar_count` entries, in which the old ids mean what they did."""
    reader = Reader(data, path)
    dawg = read_dawg(reader)
    if dawg.unichar_count == unichar_count:
        return data
    if (highest := int(dawg.unichars.max())) >= unichar_count:
        message = f"the dictionary uses character {highest:,}, but the character set has {unichar_count:,} entries"
        raise reader.failure(message, "They come from different models. Get the model again, or rebuild it.", 0)
    above_id = dawg.edges >> _id_bits(dawg.unichar_count)
    return Dawg(unichar_count, above_id << _id_bits(unichar_count) | dawg.unichars).to_bytes()


def build_dawg(words: Iterable[Sequence[int]], unichar_count: int) -> Dawg | None:
    """The smallest graph of these words, or None if there are none: stock aborts on an empty one.

    Words are added in order, so the nodes past the point where a word parts from the one before are complete. Each
    is stored then, unless an equal node already is (Daciuk and others, 2000).
    """
    # As strings, words take a fraction of the memory and sort quickly.
    ordered = sorted({"".join(map(chr, word)) for word in words} - {""})
    if not ordered:
        return None
    shift = _id_bits(unichar_count)
    # The root is complete last but must come first, so its room is kept free.
    edges = array("q", [0] * len({word[0] for word in ordered}))
    stored: dict[tuple[int, ...], int] = {}
    open_nodes: list[list[int]] = [[]]

    def close_nodes(keep: int) -> None:
        while len(open_nodes) > keep:
            node = open_nodes.pop()
            node[-1] |= _LAST_OF_NODE << shift
            index = stored.setdefault(tuple(node), len(edges))
            if index == len(edges):
                edges.extend(node)
            open_nodes[-1][-1] |= index << (shift + _FLAG_BITS)

    previous = ""
    for word in ordered:
        shared = 0
        while shared < len(previous) and word[shared] == previous[shared]:
            shared += 1
        close_nodes(shared + 1)
        if shared == len(open_nodes):
            open_nodes.append([])
        open_nodes[-1].append(ord(word[shared]))
        open_nodes += [[ord(unichar)] for unichar in word[shared + 1 :]]
        open_nodes[-1][-1] |= _WORD_END << shift
        previous = word
    close_nodes(1)
    root = open_nodes[0]
    root[-1] |= _LAST_OF_NODE << shift
    edges[: len(root)] = array("q", root)
    return Dawg(unichar_count, np.array(edges, np.int64))


def with_words(dawg: Dawg, words: Iterable[Sequence[int]]) -> Dawg:
    """Copies only the nodes on the new words' paths, which is far quicker than building the graph anew."""
    additions = build_dawg(words, dawg.unichar_count)
    if additions is None:
        return dawg
    shift = _id_bits(dawg.unichar_count)
    # The new root must come first. The old edges follow it, and then the other new nodes.
    room = len({unichar for graph in (dawg, additions) for unichar, _, _ in graph.node(0)})
    moved = np.where(dawg.targets, dawg.edges + (room << (shift + _FLAG_BITS)), dawg.edges)
    added: list[int] = []

    def merged(old_edges: Iterable[tuple[int, int, bool]], new_node: int) -> list[int]:
        old = {unichar: (target, ends) for unichar, target, ends in old_edges}
        edges = {unichar: (target and target + room, ends) for unichar, (target, ends) in old.items()}
        for unichar, new_target, new_ends in additions.node(new_node):
            old_target, old_ends = old.get(unichar, (0, False))
            target = stored(old_target, new_target) if new_target else old_target and old_target + room
            edges[unichar] = target, old_ends or new_ends
        node = [
            unichar | (_WORD_END * ends) << shift | target << (shift + _FLAG_BITS)
            for unichar, (target, ends) in sorted(edges.items())
        ]
        node[-1] |= _LAST_OF_NODE << shift
        return node

    @cache
    def stored(old_node: int, new_node: int) -> int:
        node = merged(dawg.node(old_node) if old_node else (), new_node)
        added.extend(node)
        return room + len(moved) + len(added) - len(node)

    root = merged(dawg.node(0), 0)
    return Dawg(dawg.unichar_count, np.concatenate([root, moved, np.array(added, np.int64)]))


def _id_bits(unichar_count: int) -> int:
    # Stock leaves room for the count itself, which it uses as "no character".
    return unichar_count.bit_length()


def _faults(dawg: Dawg, allow_loops: bool) -> Iterator[tuple[NDArray[np.intp], str]]:
    """The edges that have each kind of fault. A check may rely on those before it having found none."""
    flags, targets, count = dawg.flags, dawg.targets, len(dawg.edges)
    is_last = (flags & _LAST_OF_NODE) != 0
    yield np.flatnonzero(dawg.unichars >= dawg.unichar_count), "has a character outside the character set"
    yield np.flatnonzero(flags & _BACKWARD), "runs backward"
    yield np.flatnonzero((targets < 0) | (targets >= count)), "leads past the last edge"
    yield np.flatnonzero((targets == 0) & ((flags & _WORD_END) == 0)), "neither ends a word nor leads on"
    yield np.flatnonzero(~is_last[-1:]) + count - 1, "is the last, but does not end its node"
    if not allow_loops:
        yield _endless_edges(is_last, targets), f"is on a loop, or in a word of over {MAX_WORD_LENGTH} characters"


def _endless_edges(is_last: NDArray[np.bool_], targets: NDArray[np.int64]) -> NDArray[np.intp]:
    """Peels off, round by round, the edges that lead to a node with no edges left. Loops never come off."""
    node_of: NDArray[np.intp] = np.cumsum(is_last) - is_last
    left = np.flatnonzero(targets)
    sources, destinations = node_of[left], node_of[targets[left]]
    for _ in range(MAX_WORD_LENGTH - 1):
        has_edges = np.zeros(node_of[-1] + 1, bool)
        has_edges[sources] = True
        stays = has_edges[destinations]
        if stays.all():
            break
        left, sources, destinations = left[stays], sources[stays], destinations[stays]
    return left
