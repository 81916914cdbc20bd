"""Findings as terminal text and as JSON."""

import re
from dataclasses import asdict
from typing import Any

from netwright.diagnostics.findings import Finding

PLACES_SHOWN = 20

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def as_text(finding: Finding, every_place: bool = False) -> str:
    shown = finding.places if every_place else finding.places[:PLACES_SHOWN]
    lines = [f"{finding.severity}: {finding.message if finding.places else finding}"]
    lines += [f"    {line}" for line in (*finding.excerpt.splitlines(), *shown)]
    if hidden := len(finding.places) - len(shown):
        lines.append(f"    and {hidden:,} more (--json lists them)")
    lines.append(f"  {finding.advice}")
    return printable("\n".join(lines))


def as_json(finding: Finding) -> dict[str, Any]:
    message = finding.message
    if finding.places:
        # The message stands on its own for readers that know nothing of `places`.
        more = ", ..." if len(finding.places) > PLACES_SHOWN else ""
        message += ": " + ", ".join(map(str, finding.places[:PLACES_SHOWN])) + more
    return {
        "severity": finding.severity,
        "path": finding.path,
        "position": finding.position,
        "message": message,
        "advice": finding.advice,
        "places": [asdict(place) for place in finding.places],
    }
