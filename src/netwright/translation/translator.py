"""Lines in, translations out in the same order: sorted by length in between, and spread over the cores."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, Pathish, Place, failure
from netwright.engines.devices import require_options
from netwright.files.parallel import available_cores, chunked, parallel_map
from netwright.formats.nmt.text import joined, tokens_of
from netwright.formats.nmt.vocabulary import END, START
from netwright.translation import compatibility
from netwright.translation.decoder import Decoder
from netwright.translation.load import LoadedModel
from netwright.translation.preparation import Preparer
from netwright.translation.search import MAX_LENGTH, Hypothesis, Search, beam_search

READ_AHEAD, _MOST_LINES = 5000, 10_000_000
_BATCH_ON_CPU, _BATCH_ON_GPU = 64, 512
_LOGITS_PER_SENTENCE, _TOKENS_PER_SENTENCE = 200_000, 128  # a batch has fewer sentences if they take more


@dataclass(frozen=True)
class Candidate:
    """`score` is the log-probability, after any length penalty. `tokens` are the model's own, without `</s>`."""

    text: str
    score: float
    tokens: tuple[str, ...]


@dataclass(frozen=True)
class Translation:
    """`candidates` run from the best down. `steps` are those of the best, with `</s>`."""

    candidates: tuple[Candidate, ...]
    source_tokens: int
    steps: int

    @property
    def text(self) -> str:
        return self.candidates[0].text


@dataclass(frozen=True)
class InputOptions:
    """If `is_prepared`, the model's own preparation is neither applied nor undone."""

    is_prepared: bool = False
    max_input_length: int = compatibility.SAMPLES_LONGEST
    read_ahead: int = READ_AHEAD
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.max_input_length <= MAX_LENGTH:
            raise failure(None, None, f"--max-input-length is {self.max_input_length}", f"Give 1 to {MAX_LENGTH:,}.")
        for flag, count in (("--read-ahead", self.read_ahead), ("--batch-size", self.batch_size)):
            if count is not None and not 1 <= count <= _MOST_LINES:
                raise failure(None, None, f"{flag} is {count}", f"Give 1 to {_MOST_LINES:,}.")


_EMPTY = Translation((Candidate("", 0.0, ()),), 0, 0)


class Translator:
    def __init__(self, loaded: LoadedModel, search: Search, device: str, threads: int | None, int8: bool) -> None:
        require_options(device, threads)
        network = loaded.folder.network
        self._loaded, self._search = loaded, search
        best = search.words_per_beam
        self._decoder = Decoder(network.sizes, network.weights(), loaded.generation, best, device, int8)
        self._threads = 1 if self._decoder.is_on_gpu else threads or available_cores()

    def translations(
        self, lines: Iterable[str], reading: InputOptions, name: Pathish, say: Callable[[Finding], None]
    ) -> Iterator[Translation]:
        """Whether the text fits the model is checked on the first lines, so that it is said before the work."""
        folder, steps, longest = self._loaded.folder, self._loaded.steps, reading.max_input_length
        source = folder.vocabularies[0]
        split = tokens_of if reading.is_prepared else self._preparer.tokens
        finish = str if reading.is_prepared else Preparer.of(steps, 1).detokenised
        advice = "Split them, or raise --max-input-length."
        too_long = Fault(f"only the first {longest:,} tokens were translated", advice)
        cut = Faults()

        def sentences() -> Iterator[list[str]]:
            for number, line in enumerate(lines, 1):
                if len(tokens := split(line)) > longest:
                    cut.add(too_long, Place(str(name), f"line {number}", f"{len(tokens):,} tokens"))
                yield tokens[:longest]

        for number, window in enumerate(chunked(sentences(), reading.read_ahead)):
            if not number:
                counts = Counter(token for sentence in window for token in sentence)
                applied = None if reading.is_prepared else steps
                for finding in compatibility.coverage_findings(name, counts, source, is_strict=False, applied=applied):
                    say(finding)
            found = self._searched([source.encode(tokens) for tokens in window], reading.batch_size)
            for at, tokens in enumerate(window):
                yield self._translation(found[at], len(tokens), finish) if tokens else _EMPTY
        for finding in cut.findings("warning", "cut short"):
            say(finding)

    @cached_property
    def _preparer(self) -> Preparer:
        return Preparer.for_model(self._loaded.folder, 0)

    def _searched(self, sentences: Sequence[list[int]], batch_size: int | None) -> dict[int, list[Hypothesis]]:
        start, end = self._loaded.folder.vocabularies[1].encode((START, END))

        def search(batch: list[int]) -> Iterable[tuple[int, list[Hypothesis]]]:
            sources = [sentences[at] for at in batch]
            found = beam_search(self._decoder, sources, self._search, self._loaded.generation, start, end)
            return zip(batch, found, strict=True)

        batches = self._batches([len(sentence) for sentence in sentences], batch_size)
        return dict(chain.from_iterable(parallel_map(search, batches, self._threads)))

    def _batches(self, lengths: Sequence[int], batch_size: int | None) -> Iterator[list[int]]:
        """The longest come first, so that the threads end together."""
        order = sorted((at for at, length in enumerate(lengths) if length), key=lambda at: -lengths[at])
        usual = _BATCH_ON_GPU if self._decoder.is_on_gpu else _BATCH_ON_CPU
        logits = self._search.beam * self._loaded.folder.network.sizes.target_words
        most = min(batch_size or usual, math.ceil(len(order) / self._threads), usual * _LOGITS_PER_SENTENCE // logits)
        first = 0
        while first < len(order):
            size = max(min(most, usual * _TOKENS_PER_SENTENCE // lengths[order[first]]), 1)
            yield order[first : first + size]
            first += size

    def _translation(self, found: list[Hypothesis], length: int, finish: Callable[[str], str]) -> Translation:
        if not found:
            message = "gives probabilities that are not numbers"
            raise failure(self._loaded.folder.path, None, message, "Its weights are too large: use an earlier model.")
        candidates, decode = [], self._loaded.folder.vocabularies[1].decode
        for hypothesis in found:
            tokens = tuple(token for token in decode(hypothesis.ids) if token != END)
            candidates.append(Candidate(finish(joined(tokens)), hypothesis.score, tokens))
        return Translation(tuple(candidates), length, len(found[0].ids))
