"""Loads a model, and settles what its files cannot show: the vocabularies' order, and the generation."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, error, failure, has_errors, note, warning
from netwright.formats.nmt import names
from netwright.formats.nmt.folder import Folder, read_folder
from netwright.formats.nmt.record import Steps
from netwright.formats.nmt.text import read_lines, tokens_of
from netwright.formats.nmt.vocabulary import PUBLISHED, PUBLISHED_MD5, PUBLISHED_WORDS
from netwright.translation import compatibility
from netwright.translation.vocabulary_check import OrderCheck, Pair, check_order, compared_generations

_LINES_READ, _LONGEST_CHECKED = 10_000, 80
_TOKENS_CHECKED, _TOKENS_FOR_A_LARGE_MODEL, _LARGE_PROJECTION = 2000, 1000, 5_000_000
_MOST_UNKNOWN = 0.25
_CLEARLY_WORSE = 0.1  # the message names the rarer words only if their share of the gain is this much lower
_RESTORE = "Put back the vocabulary that the model was trained with."


@dataclass(frozen=True)
class LoadedModel:
    folder: Folder
    generation: names.Generation
    findings: tuple[Finding, ...]

    @property
    def steps(self) -> Steps:
        return self.folder.record.steps if self.folder.record else Steps()


def load_model(
    path: Pathish, generation: names.Generation | None = None, trust_vocabulary: bool = False
) -> LoadedModel:
    """A `generation` is the user's word against ours. With `trust_vocabulary`, a wrong order is only a warning."""
    if generation not in (None, *names.GENERATIONS):
        raise failure(None, None, f"--generation is {generation}", "Give v4 or v6.")
    folder = read_folder(Path(path))
    generation, findings = verify(folder, generation)
    if trust_vocabulary:
        findings = [replace(found, severity="warning") if found.severity == "error" else found for found in findings]
    if has_errors(findings):
        raise NetwrightError(*folder.findings, *findings)
    return LoadedModel(folder, generation, (*folder.findings, *findings))


def verify(folder: Folder, generation: names.Generation | None) -> tuple[names.Generation, list[Finding]]:
    recorded, findings = _by_record(folder)
    if recorded is None:
        generation, more = _by_reference(folder, generation)
        return generation, findings + more
    if generation not in (None, recorded):
        message = f"was trained for {recorded}, so as it is it will do worse as {generation}"
        findings.append(warning(folder.path, None, message, "Leave out --generation, unless you train it for that."))
    return generation or recorded, findings


def _by_record(folder: Folder) -> tuple[names.Generation | None, list[Finding]]:
    """No generation if there is no record, or it is of other weights."""
    if not folder.record:
        return None, []
    changed = [name for name, now in folder.hashes().items() if folder.record.hashes.get(name) != now]
    if names.MERGES in changed:
        message = f"is not the file of merges that {names.RECORD} records"
        raise failure(folder.path / names.MERGES, None, message, "Put back the one that the model was trained with.")
    if weights := [name for name in changed if name in names.WEIGHTS.values()]:
        message = f"records other weights than these, so it cannot vouch for them: {', '.join(weights)}"
        advice = "If training was killed, run its command again. If you replaced the weights, delete this file."
        return None, [warning(folder.path / names.RECORD, None, message, advice)]
    message = f"has the right size, but other tokens or the wrong order: its hash is not the one in {names.RECORD}"
    return folder.record.generation, [error(folder.path / name, None, message, _advice(folder)) for name in changed]


def _by_reference(folder: Folder, generation: names.Generation | None) -> tuple[names.Generation, list[Finding]]:
    pairs, lack = _reference_pairs(folder)
    findings = []
    if not pairs:
        if not generation:
            message = "nothing says whether its attention has the tanh, so it is taken for v6, which has"
            advice = "For weights from tensorflow/nmt or TensorRT 4, give --generation v4."
            findings.append(warning(folder.path, None, message, advice))
        return generation or "v6", [*findings, _unverified(folder, lack)]
    if not generation:
        generation, finding = _likelier_generation(folder, pairs)
        findings.append(finding)
    return generation, [*findings, _order_finding(folder, check_order(folder, pairs, generation))]


def _reference_pairs(folder: Folder) -> tuple[list[Pair], str]:
    """Or none, and why. What is wrong with these files is for `check` to say: a translation does not need them."""
    paths = [folder.path / name for name in names.TEXTS]
    try:
        sides = [list(map(tokens_of, islice(read_lines(path), _LINES_READ))) for path in paths]
    except NetwrightError:
        return [], f"there is no readable reference text ({' and '.join(names.TEXTS)})"
    # Users of the sample put their own text in place of the source, and leave the old reference.
    if compatibility.paired(paths, [np.array(list(map(len, side)), np.int32) for side in sides])[1]:
        return [], "the two newstest files do not pair up"
    for side, vocabulary in zip(sides, folder.vocabularies, strict=True):
        if compatibility.unknown_share(Counter(token for line in side for token in line), vocabulary) > _MOST_UNKNOWN:
            return [], "the reference text does not fit the vocabularies"
    is_large = folder.network.blobs["decproj"].payload.size > _LARGE_PROJECTION
    pairs, tokens, most = list[Pair](), 0, _TOKENS_FOR_A_LARGE_MODEL if is_large else _TOKENS_CHECKED
    for source, target in zip(*sides, strict=False):
        if tokens < most and source and target and max(len(source), len(target)) <= _LONGEST_CHECKED:
            pairs.append((folder.vocabularies[0].encode(source), folder.vocabularies[1].encode(target)))
            tokens += len(target)
    return sorted(pairs, key=lambda pair: len(pair[1])), "the reference text has no usable pair"


def _likelier_generation(folder: Folder, pairs: list[Pair]) -> tuple[names.Generation, Finding]:
    found = compared_generations(folder, pairs)
    losses = f"{found.with_tanh:.2f} with the attention's tanh (v6) and {found.without:.2f} without"
    report, doubt = (note, "") if found.is_clear else (warning, ", though it may be either")
    message = f"is taken for {found.generation}{doubt}: its loss on the reference text, {found.kind}, is {losses}"
    return found.generation, report(folder.path, None, message, "--generation overrules that.")


def _order_finding(folder: Folder, check: OrderCheck) -> Finding:
    loss = f"its loss on the reference text is {check.loss:.2f} (an even guess has {check.chance:.2f})"
    if not check.gains:
        return _unverified(folder, f"{loss}, but the model is untrained or the text too short to tell")
    if check.is_right:
        return note(folder.path, None, f"the vocabularies' order is right: {loss}", "Nothing needs to be done.")
    gain = check.gains[0] if check.gains[0].share < check.worst.share + _CLEARLY_WORSE else check.worst
    words = f"the words from id {gain.first_id:,} on" if gain.first_id else "it"
    evidence = f"{loss}, and the source helps with {words} only {max(gain.share, 0):.0%} as much as the model expects"
    if not check.is_wrong:
        return _unverified(folder, evidence)
    if _is_published(folder):
        message = f"has NVIDIA's published vocabulary, but does not fit its reference text: {evidence}"
        advice = "Either the two newstest files do not belong together, or these weights need another vocabulary."
        return warning(folder.path, None, message, advice)
    advice = f"{_advice(folder)} If it is the reference text that is at fault, give --trust-vocabulary."
    return error(folder.path, None, f"has a vocabulary in the wrong order: {evidence}", advice)


def _unverified(folder: Folder, reason: str) -> Finding:
    if _is_published(folder):
        message = f"has NVIDIA's published vocabulary (md5 {PUBLISHED_MD5}), so its order is right for NVIDIA's weights"
        return note(folder.path, None, f"{message}. For others it is unverified: {reason}", "Nothing needs to be done.")
    advice = f"Put a few hundred prepared sentences and their translations into {' and '.join(names.TEXTS)}."
    message = f"the vocabularies' order is unverified, and a wrong one ruins translations without any error: {reason}"
    return warning(folder.path, None, message, f"{advice} {_about_published(folder)}".strip())


def _is_published(folder: Folder) -> bool:
    return all(vocabulary.md5 == PUBLISHED_MD5 for vocabulary in folder.vocabularies)


def _advice(folder: Folder) -> str:
    return f"{_RESTORE} {_about_published(folder)}".strip()


def _about_published(folder: Folder) -> str:
    same_size = {vocabulary.md5 for vocabulary in folder.vocabularies if len(vocabulary) == PUBLISHED_WORDS}
    others = same_size - {PUBLISHED_MD5}
    return f"Its md5 is {' and '.join(sorted(others))}. {PUBLISHED}" if others else ""
