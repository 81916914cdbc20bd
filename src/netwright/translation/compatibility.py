"""Whether text fits a vocabulary, and whether two files pair up line by line."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Finding, Pathish, error, warning
from netwright.formats.nmt.names import MERGES
from netwright.formats.nmt.record import Steps
from netwright.formats.nmt.text import CONTINUES
from netwright.formats.nmt.vocabulary import Vocabulary

SAMPLES_LONGEST = 150  # the sample drops the rest of a sentence in silence
UNUSABLE_SHARE = 0.5
# A vocabulary of words always lacks some. One of BPE pieces should lack nearly none.
_USUAL_SHARE_OF_WORDS, _USUAL_SHARE_OF_PIECES = 0.1, 0.005
_ANY_PIECES, _MANY_PIECES = 0.001, 0.02  # shares of the tokens that end in @@
_FEWEST_TOKENS, _FEWEST_PAIRS, _LEAST_CORRELATION = 50, 200, 0.25


def unknown_share(counts: Mapping[str, int], vocabulary: Vocabulary) -> float:
    return sum(count for token, count in counts.items() if token not in vocabulary.ids) / max(sum(counts.values()), 1)


def coverage_findings(
    path: Pathish, counts: Mapping[str, int], vocabulary: Vocabulary, is_strict: bool, applied: Steps | None = None
) -> list[Finding]:
    """`counts` are those of the text's tokens. If `is_strict`, text that the model cannot use at all is an error.

    `applied` are the model's own steps, if the text went through them. They are then no cause of unknown tokens.
    """
    applied = applied or Steps()
    unknown = Counter({token: count for token, count in counts.items() if token not in vocabulary.ids})
    total, wants_pieces = sum(counts.values()), _piece_share(dict.fromkeys(vocabulary.tokens, 1)) > _MANY_PIECES
    share, has_pieces = unknown.total() / max(total, 1), _piece_share(counts) > _ANY_PIECES
    is_split_needlessly = not (wants_pieces or applied.bpe) and _piece_share(counts) > _MANY_PIECES
    if share <= (_USUAL_SHARE_OF_PIECES if wants_pieces else _USUAL_SHARE_OF_WORDS) and not is_split_needlessly:
        return []

    def mended_by(change: Any) -> bool:
        return sum(count for token, count in unknown.items() if change(token) in vocabulary.ids) > unknown.total() / 8

    causes = {}
    if not applied.languages and mended_by(lambda token: token.strip(".,;:!?\"'()")):
        causes["is not tokenised"] = "tokenise it as the training text was"
    if mended_by(str.lower) and not any(map(str.isupper, (token[0] for token in vocabulary.tokens))):
        causes["has capitals, and the model has none"] = "make it lower case"
    if wants_pieces and not (has_pieces or applied.bpe):
        causes["is not BPE-split"] = f"split it with the model's merges: subword-nmt apply-bpe -c {MERGES}"
    if is_split_needlessly:
        causes["is BPE-split, and the model takes whole words"] = f"remove every '{CONTINUES} '"
    if not (causes or applied.bpe) and wants_pieces and share < UNUSABLE_SHARE / 5:
        causes["was probably split with other merges"] = "split it with the model's own"
    commonest = ", ".join(repr(token[:30]) for token, _ in unknown.most_common(5))
    amount = f"{unknown.total():,} of its {total:,} tokens ({share:.1%})"
    message = f"{amount} are not in the vocabulary, such as {commonest}"
    if causes:
        message, advice = f"{' and '.join(causes)}: {message}", f"To mend that, {', then '.join(causes.values())}."
    else:
        advice = "They become <unk>. Check that the text is in the right language"
        advice += "." if applied.languages else ", and prepared as for training."
    is_hopeless = share > UNUSABLE_SHARE or "is not BPE-split" in causes
    return [(error if is_strict and is_hopeless and total >= _FEWEST_TOKENS else warning)(path, None, message, advice)]


def paired(paths: Sequence[Path], lengths: Sequence[NDArray[Any]]) -> tuple[int, list[Finding]]:
    """How many pairs two files have, given their lines' lengths. Blank lines at the end of the longer do not count."""
    count = min(map(len, lengths))
    if any(side[count:].any() for side in lengths):
        message = f"has {len(lengths[0]):,} lines, but {paths[1]} has {len(lengths[1]):,}"
        advice = "Line N of one must belong to line N of the other."
        return count, [error(paths[0], _first_slip(lengths, count), message, advice)]
    source, target = (side[:count] for side in lengths)
    if count < _FEWEST_PAIRS or not (source.std() and target.std()):
        return count, []
    if (correlation := np.corrcoef(source, target)[0, 1]) < _LEAST_CORRELATION:
        message = f"its lines' lengths have little to do with those in {paths[1]} (correlation {correlation:.2f})"
        return count, [warning(paths[0], None, message, "Check that the two files pair up line by line.")]
    return count, []


def _first_slip(lengths: Sequence[NDArray[Any]], count: int) -> str | None:
    """Before a lost or added line the lengths agree counted from the start, and after it counted from the end."""
    if count < _FEWEST_PAIRS:
        return None
    source, target = (np.log1p(side) - np.log1p(side).mean() for side in lengths)
    gains = np.cumsum((source[-count:] - target[-count:]) ** 2 - (source[:count] - target[:count]) ** 2)
    return f"near line {gains.argmax() + 2}" if gains.max() > 0 else "near line 1"


def _piece_share(counts: Mapping[str, int]) -> float:
    pieces = sum(count for token, count in counts.items() if token.endswith(CONTINUES) and token != CONTINUES)
    return pieces / max(sum(counts.values()), 1)
