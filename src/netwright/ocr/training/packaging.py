"""Everything that goes into the .traineddata file besides the weights."""

from collections import Counter
from collections.abc import Callable, Mapping
from importlib.metadata import version

from netwright.diagnostics.findings import Finding, Pathish
from netwright.formats.tesseract import container
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.config import parse_config, write_config
from netwright.formats.tesseract.layers import with_bookkeeping
from netwright.formats.tesseract.model import Model
from netwright.formats.tesseract.network import Recogniser
from netwright.graph.model import Weights
from netwright.ocr import dictionary
from netwright.ocr.initial_network import StartingNetwork

# These name other files by the start model's name and folder, or would let another recogniser overrule the new one.
_NOT_INHERITED = ("tessedit_load_sublangs", "tessedit_ocr_engine_mode", "user_words_suffix", "user_patterns_suffix")
_DICTIONARY_SWITCHES = ("load_system_dawg", "load_punc_dawg", "load_number_dawg")
_KEEP_SPACES = "preserve_interword_spaces"
_BLACKLIST, _WHITELIST = "tessedit_char_blacklist", "tessedit_char_whitelist"


def packager(
    start: StartingNetwork,
    characters: set[str],
    source: Model | None,
    words: list[str] | None,
    wordlist: Pathish | None,
    seen_words: Counter[str],
) -> tuple[Callable[[Weights], Model], list[Finding]]:
    """The parts of `source` are carried along, with its dictionaries made valid for the grown character set.

    `characters` and `seen_words` are those of the training data. The user's `words` take the place of the latter.
    """
    alphabet = start.alphabet
    findings: list[Finding] = []
    parts = dict(source.parts) if source else {}
    if source and source.alphabet:
        parts |= dictionary.carried_dictionaries(parts, alphabet, source.path)
    if words:
        built, findings = dictionary.build_dictionaries(words, alphabet, wordlist)
        parts |= built
    elif seen_words:
        parts |= dictionary.learnt_dictionaries(seen_words, parts, alphabet)
    config = _inherited(parse_config(parts.pop(container.CONFIG, b"")), characters, has_new_dictionary=bool(words))
    if config:
        parts[container.CONFIG] = write_config(config)
    parts = keeping_spaces(parts, alphabet)
    parts[container.VERSION] = f"netwright {version('netwright')}:{start.spec}".encode()

    def package(weights: Weights) -> Model:
        network = with_bookkeeping(start.lowered.network_with(weights))
        return Model.assemble(Recogniser(network, start.spec.encode(), alphabet.null), alphabet, parts)

    return package, findings


def keeping_spaces(parts: Mapping[int, bytes], alphabet: Alphabet) -> dict[int, bytes]:
    """Without this setting, Tesseract prints a space after every Han, Hangul, kana or Thai character."""
    config = parse_config(parts.get(container.CONFIG, b""))
    if not alphabet.has_unspaced_script or _KEEP_SPACES in config:
        return dict(parts)
    return {**parts, container.CONFIG: write_config({**config, _KEEP_SPACES: "1"})}


def _inherited(config: dict[str, str], characters: set[str], has_new_dictionary: bool) -> dict[str, str]:
    """The start model's settings that still hold. None may keep Tesseract from printing what was trained."""
    dropped = _NOT_INHERITED + (_DICTIONARY_SWITCHES if has_new_dictionary else ())
    config = {name: value for name, value in config.items() if name not in dropped}
    if blacklist := "".join(character for character in config.pop(_BLACKLIST, "") if character not in characters):
        config[_BLACKLIST] = blacklist
    if whitelist := config.get(_WHITELIST):
        config[_WHITELIST] = whitelist + "".join(sorted(characters - set(whitelist)))
    return config
