"""Text as people type it: telling it from prepared text, and its spellings."""

import json
import os
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nmt_toy import TEXTS, VOCABULARIES, lines_of, write_lines, write_random_model

from netwright.formats.nmt.names import RECORD
from netwright.translation.preparation import Preparer
from netwright.translation.spelling import Spelling
from netwright.translation.training.raw_text import is_raw, language_of

TRAIN = "nmt train --source t.de --target t.en --valid-source v.de --valid-target v.en --threads 1 -o model"
QUICKLY = f"{TRAIN} --units 4 --epochs 0.1"
PAIRS = [("Zwölf Bäume sind grün.", "Twelve trees aren't red."), ("Fünf Häuser, bitte!", "Five houses, please!")]


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def recorded():
    return json.loads(Path("model", RECORD).read_text())["preparation"]


@pytest.fixture
def raw():
    for side, ending in enumerate(("de", "en")):
        lines = [pair[side] for pair in PAIRS]
        write_lines(f"t.{ending}", [*lines, *map(decomposed, lines)] * 20), write_lines(f"v.{ending}", lines)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("A man, a plan.", True),
        ("Un homme, un plan !", True),
        ("一个人。", True),
        ("एक आदमी।", True),
        ("Mr. Smith has a plan .", False),
        ("一个 人 。", False),
        ("A m@@ an, a plan.", False),
        ("\u2581A \u2581man, \u2581a \u2581plan.", False),
        ("no marks at all", False),
    ],
)
def test_raw_text_is_told_from_prepared(line, expected):
    assert is_raw([[line] * 9, [line] * 9]) == expected


@pytest.mark.parametrize("name", ["train.de", "corpus.fr-de.DE.gz", "train_de.txt", "de.txt"])
def test_a_files_name_gives_its_language(name):
    assert (language_of(Path(name)), language_of(Path("de/train.src"))) == ("de", "en")


def test_raw_text_is_prepared_by_default_and_translates_however_it_is_typed(cli, raw):
    train = f"{TRAIN} --units 24 --epochs 5 --learning-rate 0.03 --dropout 0"
    assert "as by --tokenise de,en --bpe " in cli(train)["said"]
    assert recorded() == {"languages": ["de", "en"], "lowercase": False, "bpe": True}
    assert "\u0308" not in Path("model", VOCABULARIES[0]).read_text(encoding="utf-8")
    source, target = PAIRS[0]
    typed = [decomposed(source), *(source.replace(" ", space) for space in " \u00a0\u202f\u3000")]
    write_lines("in", [*typed, source.replace("äu", "äu\u00ad")])
    lines = cli("nmt translate model -i in --n-best 1")["text"].split("\n")
    assert len({line.partition(" ")[2] for line in lines}) == 1 and f"||| {target} |||" in lines[0]
    assert "already finished" in cli(train)["said"]
    write_lines("in", [f"{source} {source} Xyz"] * 20)
    for command in ("nmt translate model -i in", "check model in"):
        said = cli(command)["said"]
        assert "not in the vocabulary" in said and "To mend that" not in said


@pytest.mark.parametrize(
    ("options", "languages", "bpe"),
    [("--prepared", None, False), ("--bpe 0", ["de", "en"], False), ("--tokenise nl,fr", ["nl", "fr"], True)],
)
def test_options_overrule_the_choice(cli, raw, options, languages, bpe):
    cli(f"{QUICKLY} {options}")
    assert (recorded()["languages"], recorded()["bpe"]) == (languages, bpe)


def test_raw_text_may_come_from_a_pipe(cli, raw):
    reading, writing = os.pipe()
    os.write(writing, Path("t.de").read_bytes()), os.close(writing)
    cli(QUICKLY.replace("t.de", f"/dev/fd/{reading}")), os.close(reading)
    assert recorded()["languages"] == ["en", "en"]


def test_a_run_of_format_1_keeps_its_raw_text_as_it_was(cli, raw):
    cli(f"{QUICKLY} --prepared")
    description = json.loads((path := Path("model.run/run.json")).read_text())
    del description["settings"]["prepared"]
    path.write_text(json.dumps({**description, "format_version": 1}))
    assert "continuing from step" in cli(f"{TRAIN} --units 4 --epochs 0.2")["said"]
    assert lines_of(Path("model", TEXTS[0])) == lines_of("v.de")


@pytest.mark.parametrize("spelt", [str, decomposed])
def test_a_model_without_a_record_gets_its_own_spelling(cli, spelt):
    write_random_model("model", words=(6, 7))
    write_lines(Path("model", VOCABULARIES[0]), ["<unk>", "<s>", "</s>", *map(spelt, ("zwölf", "fünf", "a"))])
    write_lines("in", ["zwölf fünf", decomposed("zwölf fünf"), "zwölf\u00a0fünf", "x y"])
    *same, unknown = (line[1:] for line in cli("nmt translate model -i in --n-best 1")["text"].split("\n"))
    assert len(set(same)) == 1 and unknown not in same


def test_a_vocabularys_own_oddities_are_kept():
    known = ["5\u00a0km", "\u095b\u0930", "für"]
    preparer = Preparer(known=known, spelling=Spelling.of(known))
    assert preparer.tokens("5\u00a0km \u091c\u093c\u0930\u00a0fu\u0308r") == known


def test_curly_marks_are_straightened_for_a_model_that_lacks_them():
    known = ["l&apos;", "été", "&quot;", "\u201e"]
    preparer = Preparer("fr", known=known, spelling=Spelling.of(known))
    assert preparer.tokens("\u201el\u2019été\u201c") == ["\u201e", "l&apos;", "été", "&quot;"]


@given(st.text("aoäệ한\u095b\u0308\u0323 \u00a0"), st.sampled_from([(), ("ä",), ("a\u0308",), ("\u095b",)]))
def test_equivalent_texts_get_one_spelling(text, tokens):
    spelling = Spelling.of(tokens)
    assert spelling(text) == spelling(decomposed(text)) == spelling(text.replace(" ", "\u00a0"))
