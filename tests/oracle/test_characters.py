"""Character sets, ordering, the beam search and dictionaries, against stock Tesseract.

Stock is made to decode outputs of our choosing by a network of one softmax layer that reads each pixel row as one
class's logit.
"""

import random
import struct
from functools import cache

import numpy as np
import pytest
from PIL import Image
from stock import read_lines, run

from netwright.files.binary import Reader, sized
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.dawg import read_dawg
from netwright.formats.tesseract.recoder import read_recoder
from netwright.formats.tesseract.unicharset import read_unicharset
from netwright.ocr.decode.decoder import Decoder
from netwright.ocr.dictionary import build_dictionaries, carried_dictionaries
from netwright.ocr.metrics import ErrorTally
from netwright.ocr.text import clean, fold, labels_of, reading_order

LANGUAGES = ["eng", "ara", "frk", "hin", "chi_sim", "kor"]
DICTIONARIES = {18: "lstm-punc-dawg", 19: "lstm-word-dawg", 20: "lstm-number-dawg"}
LOGITS_PER_GREY_LEVEL = 1 / 16
# Stock sets black and white by the middle row, and takes 0 and 255 if that is flat. So it is kept out of the logits.
SPARE_ROWS = 1


@pytest.fixture(scope="module")
def unpack(tessdata, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")

    @cache
    def parts_of(language):
        run("combine_tessdata", "-u", tessdata / f"{language}.traineddata", folder / f"{language}.")
        return {path.suffix[1:]: path.read_bytes() for path in folder.glob(f"{language}.*")}

    return parts_of


def alphabet_of(parts):
    unicharset = read_unicharset(Reader(parts["lstm-unicharset"], "unicharset"))
    return Alphabet.of(unicharset, read_recoder(Reader(parts["lstm-recoder"], "recoder")), None, "model")


def write_model(path, alphabet, dictionaries, output_layer):
    def layer(kind, inputs, outputs):
        return b"\0" + sized(kind) + struct.pack("<bbiiii", 0, 0, 0, inputs, outputs, 0) + sized(b"layer")

    classes, rows = alphabet.classes, alphabet.classes + SPARE_ROWS
    weights = np.insert(np.eye(classes, classes + 1), rows // 2, 0, axis=1) * 127.5 * LOGITS_PER_GREY_LEVEL
    network = layer(b"Series", rows, classes) + struct.pack("<I", 2)
    network += layer(b"Input", rows, rows) + struct.pack("<5i", 1, 1, 0, rows, 0)
    network += layer(output_layer, rows, classes) + struct.pack("<Biid", 128, *weights.shape, 0) + weights.tobytes()
    parts = {
        17: network + sized(b"[]") + struct.pack("<4i3f", 64, 0, 0, alphabet.null, 0, 0, 0),
        **dict(sorted(dictionaries.items())),
        21: alphabet.unicharset.to_bytes(),
        22: alphabet.recoder.to_bytes(),
    }
    offsets, position = [-1] * 24, 4 + 24 * 8
    for number, data in parts.items():
        offsets[number], position = position, position + len(data)
    path.write_bytes(struct.pack("<i24q", 24, *offsets) + b"".join(parts.values()))


def stock_reads(folder, alphabet, lines, dictionaries=None, output_layer=b"Softmax"):
    """`lines` are grey levels, (steps, classes) each."""
    model, images = folder / "probe.traineddata", []
    write_model(model, alphabet, dictionaries or {}, output_layer)
    for index, levels in enumerate(lines):
        images.append(folder / f"{index}.png")
        pixels = np.insert(levels, (alphabet.classes + SPARE_ROWS) // 2, 255, axis=1)
        Image.fromarray(pixels.T.astype(np.uint8)).save(images[-1])
    options = ["-c", "invert_threshold=0", "-c", f"preserve_interword_spaces={alphabet.has_unspaced_script:d}"]
    return [fold(text) for text in read_lines(model, images, *options)]


def sure_levels(alphabet, labels):
    path = [step for code in alphabet.encode(labels) for step in (code, alphabet.null)]
    return 255 * np.eye(alphabet.classes, dtype=int)[[alphabet.null, *path, alphabet.null]]


def unsure_levels(alphabet, labels, generator):
    """Half of the steps have two rivals close to the right code. No two of a step's best are level."""
    levels = np.repeat(sure_levels(alphabet, labels) * 230 // 255, generator.integers(1, 3), axis=0)
    for step in np.flatnonzero(generator.random(len(levels)) < 0.5):
        neighbours = levels[max(step - 1, 0) : step + 2].argmax(1)
        rivals = generator.choice([*neighbours, *generator.integers(alphabet.classes, size=2)], 2)
        levels[step, rivals] = generator.choice(np.r_[190:230, 231:245], 2, replace=False)
    for step in levels:
        step[generator.choice(np.flatnonzero(step == 0), 2, replace=False)] = 20, 30
    return levels


def searched_text(decoder, levels):
    return decoder.text([symbol.unichar for symbol in decoder.search(probabilities_of(levels))])


def probabilities_of(levels):
    odds = np.exp(levels * LOGITS_PER_GREY_LEVEL)
    return (odds / odds.sum(1, keepdims=True)).astype(np.float32)


def random_labels(symbols, chooser):
    return " ".join("".join(chooser.choices(symbols, k=chooser.randint(1, 4))) for _ in range(chooser.randint(1, 6)))


def texts_of(alphabet):
    return [unichar.text for unichar in alphabet.unicharset.unichars[3:]]


@pytest.mark.parametrize("language", LANGUAGES)
def test_stock_parts_round_trip(unpack, language):
    parts = unpack(language)
    alphabet = alphabet_of(parts)
    assert alphabet.unicharset.to_bytes() == parts["lstm-unicharset"]
    assert alphabet.recoder.to_bytes() == parts["lstm-recoder"]
    assert struct.unpack("<i", parts["lstm"][-16:-12]) == (alphabet.null,)
    dictionaries = {number: parts[name] for number, name in DICTIONARIES.items()}
    assert carried_dictionaries(dictionaries, alphabet, language) == dictionaries


def test_new_entries_have_the_properties_that_stock_gives_them(tmp_path):
    alphabet = Alphabet.build(
        "aAſßΣσж1٣۴(]«»)[.,-–—‘’‚“”„`′%+$<>אبि्क한字あカก\u0364\u200c⸗𐌀ߊ‐‑‒―⁻₋−﹘﹣－‛「＇‟″〝〞＂"
    )
    (tmp_path / "ours").write_bytes(alphabet.unicharset.to_bytes())
    run("set_unicharset_properties", "-U", tmp_path / "ours", "-O", tmp_path / "stock", "--script_dir", tmp_path)
    theirs = (tmp_path / "stock").read_text().splitlines()[4:]
    for unichar, line in zip(alphabet.unicharset.unichars[3:], theirs, strict=True):
        ours, stock = unichar.line.decode().split()[:8], line.split()[:8]
        if stock[7] == "٣":  # the one difference: it passes for a European digit, which stock keeps in order
            assert stock[5] == "5"
            stock[5] = "2"
        assert ours[3:] == stock[3:]
        assert stock[1] in (ours[1], str(unichar.properties))


def test_reading_order_is_stocks(tmp_path):
    symbols, chooser = "אבبتab12٣٤,.-+%$()\u064e\u200c", random.Random(0)
    lines = [random_labels(chooser.sample(symbols, 6), chooser) for _ in range(400)]
    lines += [" " + line.replace(" ", "  ", 1) for line in lines[:50]]
    alphabet = Alphabet.build(symbols)
    printed = stock_reads(tmp_path, alphabet, [sure_levels(alphabet, line) for line in lines])
    assert [fold(reading_order(line)) for line in lines] == printed


def test_stock_prints_arabic_labels_as_they_were_transcribed(arabic, tmp_path):
    texts = [fold(clean(path.read_text())) for path in sorted(arabic.glob("lines/*.gt.txt"))]
    assert sum(reading_order(labels_of(text)) != text for text in texts) <= 1
    with_numbers = [text for text in texts if "(" in text and any(map(str.isdigit, text))][::5]
    alphabet = Alphabet.build(map(labels_of, texts))
    printed = stock_reads(tmp_path, alphabet, [sure_levels(alphabet, labels_of(text)) for text in with_numbers])
    assert len(printed) > 20
    assert sum(map(str.__ne__, printed, with_numbers)) <= 1


@pytest.mark.parametrize("language", ["eng", "ara", "hin", "chi_sim", "kor"])
def test_search_reads_what_stock_reads(unpack, language, tmp_path):
    alphabet, chooser, generator = alphabet_of(unpack(language)), random.Random(1), np.random.default_rng(1)
    lines = [unsure_levels(alphabet, random_labels(texts_of(alphabet), chooser), generator) for _ in range(80)]
    printed, decoder = stock_reads(tmp_path, alphabet, lines), Decoder(alphabet)
    searched = [searched_text(decoder, levels) for levels in lines]
    greedy = [decoder.text_of(decoder.likeliest_codes(probabilities_of(levels))) for levels in lines]
    # Grey levels are coarse, so now and then two readings tie.
    assert sum(map(str.__ne__, searched, printed)) <= 1
    assert sum(map(str.__ne__, greedy, printed)) >= 10


def test_search_without_ctc_reads_what_stock_reads(tmp_path):
    alphabet, chooser, generator = Alphabet.build("abcdefgh"), random.Random(2), np.random.default_rng(2)
    lines = [unsure_levels(alphabet, random_labels("abcdefgh", chooser), generator) for _ in range(30)]
    printed = stock_reads(tmp_path, alphabet, lines, output_layer=b"SoftmaxNoCTC")
    decoder, tally = Decoder(alphabet, merge_repeats=False), ErrorTally()
    for levels, text in zip(lines, printed, strict=True):
        tally.add("", text, searched_text(decoder, levels))
    # A step that counts for two codes scores the same under either, so here rounding decides some.
    assert tally.cer < 0.02


@pytest.mark.parametrize(
    ("language", "text"), [("eng", "Waſſer ꝛc."), ("ara", "پدر ۱۲ گل"), ("kor", "한 똠방 글"), ("chi_sim", "中𠀀文龘")]
)
def test_stock_reads_characters_added_to_its_models(unpack, language, text, tmp_path):
    parts, labels = unpack(language), labels_of(text)
    old = alphabet_of(parts)
    alphabet = old.extended(old.missing(labels))
    assert alphabet.classes > old.classes
    dictionaries = carried_dictionaries({number: parts[name] for number, name in DICTIONARIES.items()}, alphabet, "m")
    assert stock_reads(tmp_path, alphabet, [sure_levels(alphabet, labels)], dictionaries) == [text]


def stock_lists(folder, alphabet, dawg):
    (folder / "unicharset").write_bytes(alphabet.unicharset.to_bytes())
    (folder / "dawg").write_bytes(dawg)
    run("dawg2wordlist", folder / "unicharset", folder / "dawg", folder / "words")
    return (folder / "words").read_text().splitlines()


def test_a_carried_dictionary_keeps_its_words_when_ids_need_another_bit(unpack, tmp_path):
    parts = unpack("hin")
    old = alphabet_of(parts)
    alphabet = old.extended("αβγδεζηθ")
    assert len(old.unicharset) < 128 <= len(alphabet.unicharset)
    carried = carried_dictionaries({19: parts["lstm-word-dawg"]}, alphabet, "hin")[19]
    words = stock_lists(tmp_path, old, parts["lstm-word-dawg"])
    assert stock_lists(tmp_path, alphabet, carried) == words
    unichars = alphabet.unicharset.unichars
    assert ["".join(unichars[i].text for i in word) for word in read_dawg(Reader(carried, None)).words()] == words


@pytest.mark.parametrize("characters", [4, 5, 60, 61])
def test_stock_lists_the_words_of_a_built_dictionary(characters, tmp_path):
    symbols, chooser = [chr(0x410 + index) for index in range(characters)], random.Random(3)
    words = sorted({word for _ in range(300) for word in random_labels(symbols, chooser).split()})
    alphabet = Alphabet.build(symbols)
    parts, _ = build_dictionaries(words, alphabet, "words")
    assert stock_lists(tmp_path, alphabet, parts[19]) == words


@pytest.mark.parametrize(
    ("text", "misread"),
    [
        ("the cat", "the cot"),
        ("the (cat),", "the (cot),"),
        ("the 1,210.5 cat", "the 1,21o.5 cat"),
        ("שלום עולם", "שלום עולס"),
        ("שלום (עולם).", "שלום (עולס)."),
    ],
)
def test_a_built_dictionary_tips_a_close_call(text, misread, tmp_path):
    alphabet = Alphabet.build(text + misread)
    parts, _ = build_dictionaries([word for word in ("the", "cat", "שלום", "עולם") if word in text], alphabet, "words")
    levels = np.maximum(sure_levels(alphabet, labels_of(text)) * 250 // 255, sure_levels(alphabet, labels_of(misread)))
    assert stock_reads(tmp_path, alphabet, [levels]) == [misread]
    assert stock_reads(tmp_path, alphabet, [levels], parts) == [text]
