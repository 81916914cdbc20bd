"""Gathers samples that share a fault into one finding each."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from netwright.diagnostics.findings import Finding, Place, Severity, counted

MAX_PLACES = 100_000


@dataclass(frozen=True)
class Fault:
    """A cause that many samples may share. `message` can follow "3 lines skipped: ".

    With a `noun`, such as "page", the finding counts those, and the samples of one share a single place.
    """

    message: str
    advice: str
    noun: str | None = None


class Faults:
    def __init__(self, noun: str = "line") -> None:
        self._noun = noun
        self._samples = 0
        self._last_place: Place | None = None
        self._counts: Counter[Fault] = Counter()
        self._places: dict[Fault, list[Place]] = defaultdict(list)

    def __len__(self) -> int:
        return self._samples

    def add(self, fault: Fault, place: Place) -> None:
        self._samples += 1
        if fault.noun and place == self._last_place:
            return
        self._last_place = place
        self._counts[fault] += 1
        if self._counts[fault] <= MAX_PLACES:
            self._places[fault].append(place)

    def findings(self, severity: Severity, outcome: str = "") -> list[Finding]:
        """`outcome` says what became of the samples, as in "3 lines skipped"."""
        findings = []
        for fault, count in self._counts.most_common():
            places = tuple(self._places[fault])
            message = f"{counted(count, fault.noun or self._noun)} {outcome}".rstrip() + f": {fault.message}"
            findings.append(Finding(severity, places[0].path, places[0].position, message, fault.advice, places))
        return findings
