"""`lstmeval`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from netwright.diagnostics.faults import Faults
from netwright.diagnostics.findings import Finding, NetwrightError, error, failure
from netwright.files.parallel import chunked, parallel_map
from netwright.formats.tesseract.model import Model
from netwright.ocr.data import validate
from netwright.ocr.data.cache import labels_for
from netwright.ocr.data.lines import Line
from netwright.ocr.decode.decoder import Decoder
from netwright.ocr.decode.tesseract_beam import Emitted
from netwright.ocr.lstmtraining.error_rates import character_error, eval_line, word_error
from netwright.ocr.lstmtraining.starter import Saved, packed, read_starter
from netwright.ocr.recognition import LineNetwork

_LINES_PER_CHUNK = 24


@dataclass(frozen=True)
class Scored:
    """Both texts are in visual order, and `output` has the character set's plain forms of dashes and quotes."""

    truth: str
    output: str
    character_error: float
    word_error: float
    is_perfect: bool


def model_to_score(model: Path, starter: Path | None) -> Model:
    saved = Saved.read(model)
    if starter and (saved.recogniser.trailer or not saved.alphabet):
        return packed(saved, read_starter(starter))
    if not saved.alphabet:
        raise failure(model, None, "has no character set", "Give --traineddata the starter that it was trained with.")
    return Model(saved.recogniser, saved.alphabet, path=model)


def score(model: Model, data: Path, threads: int | None, show: Callable[[Scored], None]) -> tuple[str, list[Finding]]:
    """Stock's last line, and findings. A line that the character set cannot spell is left out, as in stock."""
    network, bad = LineNetwork(model, "cpu"), Faults()
    alphabet, geometry = network.alphabet, network.geometry
    decoder, unichars = Decoder(alphabet, geometry.uses_ctc), alphabet.unicharset.unichars

    def usable() -> Iterator[Line]:
        for line in validate.readable_lines([data], lambda shape: geometry.scaling.size(shape)[1], bad):
            if unfit := validate.unfit(labels_for(line), line.image.shape, geometry, alphabet):
                bad.add(unfit[0], replace(line.place, detail=unfit[1]))
            else:
                yield line

    def compared(labels: str, emitted: list[Emitted]) -> Scored:
        read = [symbol.unichar for symbol in emitted]
        true = alphabet.unichar_ids(labels) or []
        codes = [[code for each in ids for code in alphabet.recoder.spellings[each].codes] for ids in (true, read)]
        texts = ["".join(unichars[each].plain for each in ids) for ids in (true, read)]
        words = word_error(texts[0].split(), texts[1].split())
        return Scored(labels, texts[1], character_error(*codes), words, true == read)

    def read_chunk(lines: list[Line]) -> list[Scored]:
        outputs = network.probabilities({index: geometry.scaling.apply(line.image) for index, line in enumerate(lines)})
        return [compared(labels_for(line), decoder.search(outputs[index])) for index, line in enumerate(lines)]

    characters, words = [], []
    for chunk in parallel_map(read_chunk, chunked(usable(), _LINES_PER_CHUNK), threads):
        for scored in chunk:
            characters.append(scored.character_error)
            words.append(scored.word_error)
            show(scored)
    if not characters:
        raise NetwrightError(*bad.findings("error"), error(data, None, "has no usable line", "Mend the faults above."))
    return eval_line(characters, words), bad.findings("warning", "skipped")
