"""netwright's own file beside the weights, for what the sample's files do not say. The sample ignores it."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from netwright.diagnostics.findings import failure
from netwright.files.reading import read_text
from netwright.formats.nmt.names import VOCABULARIES, WEIGHTS, Generation

FORMAT_VERSION = 1
LANGUAGE = re.compile(r"[a-z]{2,3}")
_MAX_BYTES = 100_000


@dataclass(frozen=True)
class Steps:
    """How raw text is prepared. `languages` are the source's and the target's, for Moses' tokeniser."""

    languages: tuple[str, str] | None = None
    lowercase: bool = False
    bpe: bool = False

    @property
    def is_needed(self) -> bool:
        return bool(self.languages or self.lowercase or self.bpe)


@dataclass(frozen=True)
class Record:
    """`hashes` are SHA-256, by the file's name in the folder."""

    generation: Generation
    steps: Steps
    hashes: Mapping[str, str]

    def __bytes__(self) -> bytes:
        fields = {
            "format_version": FORMAT_VERSION,
            "attention_tanh": self.generation == "v6",
            "preparation": asdict(self.steps),
            "sha256": self.hashes,
        }
        return json.dumps(fields, indent=2).encode() + b"\n"


def read_record(path: Path) -> Record:
    advice = "Put back a copy, or delete it: the model is then judged by its reference text."
    try:
        fields = json.loads(read_text(path, _MAX_BYTES))
        if fields["format_version"] > FORMAT_VERSION:
            message = f"has format version {fields['format_version']}; this netwright reads up to {FORMAT_VERSION}"
            raise failure(path, None, message, "Upgrade netwright.")
        stored, hashes = fields["preparation"], dict(fields["sha256"])
        steps = Steps(tuple(stored["languages"]) if stored["languages"] else None, stored["lowercase"], stored["bpe"])
        is_sound = (
            all(isinstance(flag, bool) for flag in (fields["attention_tanh"], steps.lowercase, steps.bpe))
            and all(isinstance(hashes[name], str) for name in (*VOCABULARIES, *WEIGHTS.values()))
            and (not steps.languages or (len(steps.languages) == 2 and all(map(LANGUAGE.fullmatch, steps.languages))))
        )
    except json.JSONDecodeError as problem:
        raise failure(path, f"line {problem.lineno}", f"is not JSON: {problem.msg.lower()}", advice) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        is_sound = False
    if not is_sound:
        raise failure(path, None, "lacks an entry, or has one of the wrong type", advice)
    return Record("v6" if fields["attention_tanh"] else "v4", steps, hashes)
