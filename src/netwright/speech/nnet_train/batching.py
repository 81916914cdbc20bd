"""The ways in which Kaldi's trainers cut utterances into minibatches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from netwright.formats.kaldi.labels import Posterior
from netwright.graph.model import Array
from netwright.speech.nnet_train.examples import Example
from netwright.speech.training.sampler import balanced

_FRAMES_SORTED_AT_ONCE = 360_000
_FRAMES_TRANSFORMED_AT_ONCE = 1000  # which stay in the cache from one component to the next
# From utterances to their transformed frames, end to end.
Transform = Callable[[Sequence[Example]], Array]


@dataclass(frozen=True)
class Frames:
    """Each row has its utterance's number in the pass, and its key."""

    features: Array
    targets: Posterior
    weights: Array
    utterances: NDArray[np.int64]
    keys: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: NDArray[np.intp]) -> "Frames":
        return Frames(*(values[rows] for values in vars(self).values()))

    @classmethod
    def of(cls, examples: Sequence[Example], transform: Transform, first: int = 0) -> "Frames":
        owners = np.repeat(np.arange(len(examples)), [len(example.weights) for example in examples])
        targets = Posterior.joined([example.targets for example in examples])
        keys = [example.key for example in examples]
        weights = np.concatenate([example.weights for example in examples])
        return cls(transform(examples), targets, weights, owners + first, np.array(keys, object)[owners])

    @classmethod
    def joined(cls, parts: Sequence["Frames"]) -> "Frames":
        features, targets, *others = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(np.concatenate(features), Posterior.joined(list(targets)), *map(np.concatenate, others))

    def lengths(self) -> list[int]:
        """Of the runs of rows from one utterance."""
        return np.diff(np.flatnonzero(np.diff(self.utterances, prepend=-1, append=-1))).tolist()


@dataclass(frozen=True)
class Minibatch:
    """`rows` includes Kaldi's padding, which its penalties count. `continued` marks streams that keep their state."""

    frames: Frames
    rows: int
    continued: tuple[bool, ...] = ()

    def parts(self, count: int) -> list[tuple[list[int], Frames]]:
        """Shares out whole utterances, so that the parts have about as many frames. Each comes with their places."""
        lengths = self.frames.lengths()
        if count == 1:
            return [(list(range(len(lengths))), self.frames)]
        members = balanced(range(len(lengths)), np.array(lengths), count, most=len(self.frames))
        rows = np.split(np.arange(len(self.frames)), np.cumsum(lengths)[:-1])
        return [(places, self.frames[np.concatenate([rows[place] for place in places])]) for places in members]


@dataclass(frozen=True)
class Buffered:
    """Frames with a weight, from a buffer that may be shuffled. As in Kaldi, the last partial minibatch is dropped."""

    size: int
    buffer: int
    seed: int
    shuffle: bool
    option: ClassVar = "--minibatch-size"

    def __call__(self, examples: Iterable[Example], transform: Transform) -> Iterator[Minibatch]:
        random, left, seen = np.random.default_rng(self.seed % (1 << 32)), list[Frames](), 0
        for group in _groups(examples, self.buffer):
            for few in _groups(group, _FRAMES_TRANSFORMED_AT_ONCE):
                left.append(Frames.of(few, transform, seen))
                seen += len(few)
            frames, left = Frames.joined(left), []
            rows = np.flatnonzero(frames.weights)
            if self.shuffle:
                random.shuffle(rows)
            whole = len(rows) - len(rows) % self.size
            yield from (Minibatch(frames[chosen], self.size) for chosen in rows[:whole].reshape(-1, self.size))
            left = [frames[rows[whole:]]]
            del frames  # before the next buffer is filled


@dataclass(frozen=True)
class Whole:
    """Up to `streams` whole utterances of about one length, in at most `max_frames` once padded."""

    streams: int = 1
    max_frames: float = float("inf")
    option: ClassVar = "--num-streams"

    def __call__(self, examples: Iterable[Example], transform: Transform) -> Iterator[Minibatch]:
        random = np.random.default_rng(0)
        for pool in _groups(examples, _FRAMES_SORTED_AT_ONCE if self.streams > 1 else 0):
            batches: list[list[Example]] = [[]]
            for example in sorted(pool, key=lambda example: len(example.weights)):
                count = len(batches[-1])
                if count == self.streams or (count and (count + 1) * len(example.weights) > self.max_frames):
                    batches.append([])
                batches[-1].append(example)
            for batch in map(batches.__getitem__, random.permutation(len(batches))):
                yield Minibatch(Frames.of(batch, transform), len(batch) * len(batch[-1].weights))


@dataclass(frozen=True)
class Truncated:
    """The next `steps` frames of each stream. As in Kaldi, the pass ends when one stream runs dry."""

    streams: int
    steps: int
    option: ClassVar = "--num-streams"

    def __call__(self, examples: Iterable[Example], transform: Transform) -> Iterator[Minibatch]:
        waiting = _utterances(examples, transform)
        current: dict[int, tuple[Frames, range]] = {}
        while True:
            parts, continued = [], []
            for stream in range(self.streams):
                continued.append(stream in current)
                if (unread := current.pop(stream, None) or next(waiting, None)) is None:
                    return
                frames, rows = unread
                if rest := rows[self.steps :]:
                    current[stream] = frames, rest
                parts.append(frames[np.arange(rows.start, rows[: self.steps].stop)])
            yield Minibatch(Frames.joined(parts), self.streams * self.steps, tuple(continued))


Batching = Buffered | Whole | Truncated


def _utterances(examples: Iterable[Example], transform: Transform) -> Iterator[tuple[Frames, range]]:
    """Each one's rows among those of the few that were transformed with it."""
    seen = 0
    for few in _groups(examples, _FRAMES_TRANSFORMED_AT_ONCE):
        frames, seen = Frames.of(few, transform, seen), seen + len(few)
        for start, end in pairwise([0, *accumulate(len(example.weights) for example in few)]):
            yield frames, range(start, end)


def _groups(examples: Iterable[Example], frames: int) -> Iterator[list[Example]]:
    """Each has just over this many frames."""
    group, total = list[Example](), 0
    for example in examples:
        group.append(example)
        if (total := total + len(example.weights)) > frames:
            yield group
            group, total = [], 0
    if group:
        yield group
