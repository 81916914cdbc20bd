"""`nmt translate`, `nmt score`, the Python model and the `sample_nmt` drop-in."""

import gzip
import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from nmt_toy import TEXTS, VOCABULARIES, lines_of, write_lines, write_random_model

import netwright
from netwright.cli.dropin.__main__ import run as run_drop_in
from netwright.translation.preparation import Preparer


def test_the_toy_is_translated_in_any_batches(cli, trained):
    result = cli("nmt translate model --input valid.de --output out.en")
    assert (result["sentences"], result["findings"]) == (250, [])
    assert (bleu := cli("nmt score out.en valid.en")["bleu"]) > 80
    for options in ("--batch-size 1 --threads 1", "--read-ahead 7 --threads 3"):
        assert cli(f"nmt translate model --input valid.de {options}")["text"].split("\n") == lines_of("out.en")
    cli("nmt translate model --input valid.de --output small.en.gz --int8")
    assert cli("nmt score small.en.gz valid.en")["bleu"] == pytest.approx(bleu, abs=1)
    model = netwright.load("model")
    assert model.translate(lines_of("valid.de")[:9]) == lines_of("out.en")[:9]
    assert model.translate("wort1 wort2 wort0\n\nwort3 wort0 wort1") == "word1 word2 word0\n\nword3 word0 word1"


def test_stdin_with_empty_and_overlong_lines(cli, trained, monkeypatch):
    text = "\ufeffwort1 wort2 wort0\r\n\r\n \t\nwort3 wort0 wort1 wort5 wort6"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    result = cli("nmt translate model --max-input-length 3")
    assert result["text"] == "word1 word2 word0\n\n\nword3 word0 word1"
    assert "stdin line 4 1 line cut short: only the first 3 tokens" in result["said"]


def test_n_best_lists(cli, trained):
    write_lines("in.de", ["wort1 wort2 wort0", ""])
    *rows, empty = (line.split(" ||| ") for line in cli("nmt translate model -i in.de --n-best 3")["text"].split("\n"))
    assert [row[0] for row in rows] == ["0"] * 3 and rows[0][1] == "word1 word2 word0" and empty[:2] == ["1", ""]
    assert len({row[1] for row in rows}) == 3 and sorted(rows, key=lambda row: -float(row[2])) == rows


def test_it_answers_line_by_line_without_torch(trained):
    script = "import sys; from netwright.cli.main import run; run(sys.argv[1:]); sys.exit('torch' in sys.modules)"
    command = [sys.executable, "-c", script, "nmt", "translate", "model", "--read-ahead", "1", "--int8"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print("wort1 wort2 wort0", file=process.stdin, flush=True)
        assert process.stdout.readline() == "word1 word2 word0\n"
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-i nowhere", "nowhere None cannot be read"),
        ("-i latin.de", "latin.de line 2 is not UTF-8"),
        ("-i wide.de", "NUL bytes"),
        ("-i cut.de.gz", "is cut short"),
        ("-i mac.de", "CR alone"),
        ("-i empty.de", "empty.de None is empty"),
        ("-i empty.de.gz", "empty.de.gz None is empty"),
        ("-i in.de -o in.de", "is an input of this command"),
        ("-i in.de -o model/vocab.bpe.32000.en", "is an input of this command"),
        ("-i in.de -o model/weights/decproj.bin", "is an input of this command"),
        ("-i in.de --beam 2 --n-best 3", "--n-best is 3"),
        ("-i in.de --beam 1000", "--beam is 1000"),
        ("-i in.de --length-penalty 11", "--length-penalty is 11"),
        ("-i in.de --int8 --device cuda", "--int8 is for the CPU"),
    ],
)
def test_mistakes(cli, options, expected):
    write_random_model("model"), write_lines("in.de", ["d3"])
    Path("latin.de").write_bytes(b"d3\n\xe4\n"), Path("wide.de").write_bytes("d3\n".encode("utf-16-le"))
    Path("cut.de.gz").write_bytes(gzip.compress(b"d3\n" * 99)[:-9]), Path("mac.de").write_bytes(b"d3\rd4\r")
    Path("empty.de").touch(), Path("empty.de.gz").write_bytes(gzip.compress(b""))
    assert expected in cli(f"nmt translate model {options}", 1)["said"]


@pytest.mark.parametrize("name", ["out.en", "out.en.gz"])
def test_a_corrected_translation_is_kept_aside(cli, name):
    write_random_model("model"), write_lines("in.de", ["d3"])
    translate = f"nmt translate model -i in.de -o {name}"
    cli(translate), cli(f"{translate} --min-length 3")
    Path(name).write_text("by hand")
    cli(f"{translate} --overwrite")
    assert not list(Path().glob("*~"))
    Path(name).write_text("by hand")
    assert "kept aside" in cli(translate)["said"]
    assert Path(f"{name}.~1~").read_text() == "by hand"


def test_the_drop_in_replaces_its_output_but_no_file_of_the_model(trained, sample_nmt):
    flags = "--data_dir=model", "--data_writer=text", "--max_inference_samples=2"
    Path("out").write_text("old")
    sample_nmt(*flags, "--output_file=out")
    assert len(lines_of("out")) == 2 and not list(Path().glob("*~"))
    for name in (*TEXTS, *VOCABULARIES):
        assert "is an input" in sample_nmt(*flags, f"--output_file=model/{name}", status=1).err


def test_an_empty_file_is_refused_but_an_empty_pipe_is_not(cli, sample_nmt, monkeypatch):
    write_random_model("model"), Path("model", TEXTS[0]).write_text(""), write_lines("out.en", ["earlier"])
    cli(f"nmt translate model -i model/{TEXTS[0]} -o out.en", 1)
    assert lines_of("out.en") == ["earlier"]
    assert "is empty" in sample_nmt("--data_dir=model", "--data_writer=text", status=1).err
    assert cli(f"check model/{TEXTS[0]}", 1)["kinds"] == {f"model/{TEXTS[0]}": "sentences, one on each line"}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    assert cli("nmt translate model")["sentences"] == 0


def test_score(cli):
    write_lines("ours", ["a b c d e", "", "f g"]), write_lines("theirs", ["a b c d x@@ y", "z", "f g", ""])
    precisions = 6 / 7 * 4 / 5 * 2 / 3 * 1 / 2
    assert cli("nmt score ours theirs")["bleu"] == pytest.approx(100 * precisions**0.25 * 2.718281828 ** (1 - 8 / 7))
    write_lines("theirs", ["a b c"] * 3)
    assert cli("nmt score ours theirs")["bleu"] == 0
    write_lines("theirs", ["a b c"] * 4)
    assert "has 3 lines, but theirs has 4" in cli("nmt score ours theirs", 1)["said"]
    write_lines("ours", ["a b c d."]), write_lines("theirs", ["a b c d ."])
    assert "is tokenised" in cli("nmt score ours theirs")["said"]


@pytest.fixture
def sample_nmt(capsys):
    def sample_nmt(*flags, status=0):
        assert run_drop_in(["sample_nmt", *flags]) == status
        return capsys.readouterr()

    return sample_nmt


def test_the_drop_in_has_the_three_writers(cli, trained, sample_nmt, monkeypatch):
    printed = sample_nmt("--data_dir=model", "--beam=3").out.splitlines()
    assert printed[2:4] == ["Component Info:", "- Data Reader: Text Reader, vocabulary size = 123"]
    assert printed[13:16] == [
        "- Search Policy: Beam Search Policy, beam = 3",
        "- Data Writer: BLEU Score Writer, max order = 4",
        "End of Component Info",
    ]
    sample_nmt("--data_dir=model", "--beam=3", "--data_writer=text")
    assert printed[-1] == f"BLEU score = {cli('nmt score translation_output.txt valid.en')['bleu']:g}"

    shutil.copytree("model", "data/samples/nmt/deen"), monkeypatch.chdir("model/weights")
    printed = sample_nmt("--data_writer=benchmark", "--max_inference_samples=20", "--fp16", "--int8")
    assert re.search(r"\n20 sequences generated in \S+ seconds, \S+ samples/sec\n\d+ tokens processed", printed.out)
    assert "no effect: --fp16" in printed.err and "../../data/samples/nmt/deen" in printed.err


def test_only_the_drop_in_loses_an_unfinished_word(cli, sample_nmt):
    write_random_model("model", seed=2)
    write_lines(Path("model", VOCABULARIES[1]), ["<unk>", "<s>", "</s>", "a@@", "b@@", "c@@", "d@@"])
    write_lines(Path("model", TEXTS[0]), [f"d{at} d4" for at in range(3, 9)])
    sample_nmt("--data_dir=model", "--data_writer=text", "--max_output_sequence_length=1", "--beam=1")
    ours = cli(f"nmt translate model -i model/{TEXTS[0]} --max-length 1 --beam 1")["text"].split("\n")
    assert {*ours} & {*"abcd"} and lines_of("translation_output.txt") == [each.strip("abcd") for each in ours]


@pytest.mark.parametrize("flag", ["--bem=2", "--beam=x", "--beam=0", "--data_writer=xml", "--data_dir=none", "stray"])
def test_the_drop_in_refuses(trained, sample_nmt, flag):
    printed = sample_nmt("--data_dir=model", flag, status=1)
    assert printed.err.startswith("error: ") and "Component Info" not in printed.out


def test_prepared_lines_are_not_tokenised_again_and_huge_words_not_split():
    preparer = Preparer("en", merges="#version: 0.2\na b</w>\n")
    assert preparer.words("the man's ze@@ bra") == ["the", "man's", "zebra"]
    assert preparer.words(" ".join(words := preparer.words("the man's zebra isn't."))) == words
    assert preparer.tokens("ab " + "x" * 5000) == ["ab", "x" * 5000]
