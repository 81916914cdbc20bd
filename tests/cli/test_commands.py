"""The command line's contract, in this process."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import ImageFont
from toy import TINY_SPEC, write_lines
from toy_model import write_toy_model

from netwright import ocr
from netwright.cli.main import run
from netwright.formats.tesseract.model import read_model

TRAIN = f"ocr train lines --output new.traineddata --spec '{TINY_SPEC}' --epochs 1 --threads 1"
READ = "ocr read --model toy.traineddata --line"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_toy_model(tmp_path)
    write_lines(tmp_path / "lines", 10)
    Path("text.txt").write_text("BOX\nSHOE\n")

    def cli(command, status=0):
        assert run(shlex.split(command)) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in command else printed

    return cli


def truth(number):
    return Path(f"lines/{number:04}.gt.txt").read_text()


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("check lines toy.traineddata", {"findings"}),
        ("check --help", set()),
        ("show toy.traineddata", {"layers", "parameters"}),
        ("ocr convert toy.traineddata --int8 --output fast.traineddata", {"output"}),
        ("ocr eval toy.traineddata lines", {"lines", "cer", "wer"}),
        (f"{READ} lines/0000.png --format txt", {"pages"}),
        ("ocr render text.txt --output drawn", {"lines"}),
    ],
)
def test_json_has_the_keys_and_the_text(cli, command, keys):
    result = cli(f"{command} --json")
    assert result.keys() >= keys | {"findings", "text"}
    assert result["text"].strip() == cli(command).out.strip() != ""


def test_training_prints_its_result_on_stdout_and_its_progress_on_stderr(cli):
    printed = cli(TRAIN)
    assert printed.out.startswith("Wrote new.traineddata\nCER") and "lines/s  CER" in printed.err
    result = cli(f"{TRAIN} --json")
    assert result.keys() >= {"cer", "lines_per_second", "skipped_steps"}
    assert (result["output"], result["lines_seen"]) == ("new.traineddata", 8)


def test_every_training_option_reaches_the_job(cli, monkeypatch):
    given, train = {}, ocr.train
    monkeypatch.setattr(ocr, "train", lambda *_, **options: given.update(options) or train([], "x"), raising=False)
    numbers = {"append_index": 2, "batch_size": 3, "max_minutes": 4, "learning_rate": 5, "seed": 6, "processes": 7}
    numbers |= {"checkpoint_seconds": 8}
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in numbers.items())
    flags += " --eval a --eval b --from c --wordlist d --run-dir e --device cpu --no-augment --restart --tensorboard"
    flags += " --overwrite --forget --text f --font g.ttf h.otf"
    cli(f"{TRAIN} {flags}", status=1)
    del given["listener"]
    assert given == numbers | {
        "eval_data": [Path("a"), Path("b")],
        "from_model": "c",
        "wordlist": Path("d"),
        "run_dir": Path("e"),
        "spec": TINY_SPEC,
        "epochs": 1,
        "threads": 1,
        "device": "cpu",
        "augment": False,
        "restart": True,
        "tensorboard": True,
        "overwrite": True,
        "forget": True,
        "text": [Path("f")],
        "fonts": [Path("g.ttf"), Path("h.otf")],
    }


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("check gone", 1),
        ("check --spec [1,2", 1),
        ("show lines", 1),
        ("show toy.traineddata --svg lines", 1),
        ("ocr convert text.txt --int8 --output x", 1),
        ("ocr convert toy.traineddata --output text.txt/x", 1),
        ("ocr eval toy.traineddata lines gone", 1),
        ("ocr eval toy.traineddata lines --device cuda:99", 1),
        (f"{READ} text.txt", 1),
        (f"{READ} lines --output text.txt", 1),
        ("ocr render gone --output drawn", 1),
        ("ocr train gone --output x.traineddata", 1),
        ("check", 2),
        ("chek", 2),
        ("ocr eval toy.traineddata", 2),
        ("ocr read lines --model toy.traineddata --format txt --format tsv", 2),
        ("ocr render text.txt text.txt --output drawn", 2),
        (f"{TRAIN} --max-minutes nan", 2),
        (f"{TRAIN} --device gpu", 2),
        (f"{TRAIN} --nothing", 2),
    ],
)
def test_a_failure_gives_its_status_and_a_finding(cli, command, status):
    finding = cli(f"{command} --json", status)["findings"][-1]
    assert finding.keys() >= {"severity", "path", "position", "message", "advice"}
    assert finding["severity"] == "error" and finding["advice"] and "unexpected" not in finding["message"]
    assert "error: " in "".join(cli(command, status))


@pytest.mark.parametrize(("problem", "status"), [(KeyError(1), 1), (MemoryError(), 1), (SystemExit(143), 143)])
def test_json_is_printed_however_a_command_ends(cli, monkeypatch, problem, status):
    def fail(_):
        raise problem

    monkeypatch.setattr("netwright.ocr.show.describe_model", fail)
    assert len(cli("show toy.traineddata --json", status)["findings"]) == 1


def test_a_warning_alone_is_status_0(cli):
    assert cli("check lines --spec '[1,16,0,1 Lfys8 O1c99]'").out.endswith("0 errors, 1 warning\n")


def test_many_bad_lines_are_cut_short_unless_all_are_asked_for(cli):
    for path in write_lines(Path("bad"), 25).glob("*.gt.txt"):
        path.write_text("")
    assert "and 5 more" in cli("check bad", 1).out
    assert cli("check bad --all", 1).out.count(".gt.txt\n") == 25
    assert len(cli("check bad --json", 1)["findings"][0]["places"]) == 25


@pytest.mark.parametrize(
    ("command", "status"),
    [("check {}", 1), ("show {}", 1), ("check --{}", 2), ("check --spec [{}", 1), ("ocr eval toy.traineddata odd", 0)],
)
def test_users_text_stays_text(cli, command, status):
    odd = "[red]\x1b[2J<b>"
    write_lines(Path("odd", odd), 1).joinpath("0000.gt.txt").write_text("[/bold]")
    printed = "".join(cli(command.format(odd), status))
    assert "[red]\\x1b[2J<b>" in printed and "\x1b" not in printed


def test_show_lists_and_draws_the_layers(cli):
    result = cli("show toy.traineddata --svg net.svg --json")
    names = ["1,16,0,1", "Ct3,3,8", "Mp2,2", "S8,1", "Lfx32", "O1c10"]
    assert [layer["name"] for layer in result["layers"]] == names
    assert result["parameters"] == read_model(Path("toy.traineddata")).recogniser.network.weight_count
    assert set(ElementTree.parse("net.svg").getroot().itertext()) >= set(names)


def test_top_limits_the_lists(cli):
    for number, text in enumerate("123"):
        Path(f"lines/{number:04}.gt.txt").write_text(text)
    result = cli("ocr eval toy.traineddata lines --top 2 --json")
    assert len(result["confusions"]) == len(result["worst_lines"]) == 2


def test_a_bad_image_keeps_its_place_and_stops_no_other(cli):
    assert cli(f"{READ} lines/0001.png gone.png lines/0000.png", 1).out == f"{truth(1)}\n{truth(0)}"


def test_a_folder_is_read_with_its_subfolders(cli):
    write_lines(Path("lines/more"), 1)
    write_lines(Path("lines/.hidden"), 1)
    assert cli(f"{READ} lines").out == "".join(map(truth, [*range(10), 0]))
    result = cli(f"{READ} lines --output texts --json")
    assert result["pages"] == 11 and result["readings"][3] == {"path": "lines/0003.png", "text": truth(3).strip()}
    assert (Path("texts/0003.txt").read_text(), Path("texts/more/0000.txt").read_text()) == (truth(3), truth(0))
    assert "no images" in cli(f"{READ} texts", 1).err


def test_two_images_are_never_written_to_one_file(cli):
    write_lines(Path("other"), 1)
    cli(f"{READ} lines other --output texts")
    assert Path("texts/lines/0000.txt").read_text() == Path("texts/other/0000.txt").read_text() == truth(0)


def test_font_takes_several_values(cli):
    Path("a.ttf").write_bytes(ImageFont.load_default(10).font_bytes)
    assert cli("ocr render text.txt --font a.ttf a.ttf --output drawn --copies 2 --json")["lines"] == 4
    assert "gone.ttf" in cli("ocr render text.txt --font a.ttf gone.ttf --output other", 1).err


def test_a_shell_that_is_named_for_completion_is_not_dropped(capsys):
    assert run(["--install-completion", "zsh"]) == 2
    assert "in the shell that it is for" in capsys.readouterr().err
