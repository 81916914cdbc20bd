import io
import shutil
import socket
import threading
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from PIL import Image
from reviewing import SANS, Client, reviewing, server_process, wait_for, write_page
from toy import write_lines
from toy_model import write_toy_model

from netwright import NetwrightError, ocr
from netwright.cli.main import run
from netwright.pages.cutting import LineCutter
from netwright.pages.line_folder import locked_journal
from netwright.review import session


@pytest.fixture
def model(tmp_path):
    return write_toy_model(tmp_path)


@pytest.fixture
def lines(tmp_path):
    return write_lines(tmp_path / "lines", 16, seed=3)


def test_scans_become_lines_of_which_only_the_checked_are_used(tmp_path, capfd):
    truth = write_page(tmp_path / "a.png") + write_page(tmp_path / "sub/b.png", seed=1)
    Image.open(tmp_path / "sub/b.png").save(tmp_path / "sub/b.pdf", resolution=200)
    (tmp_path / "sub/b.png").unlink()
    with reviewing(tmp_path, SANS) as client:
        found = client.lines()
        assert len(found) == 16 and not list(tmp_path.rglob("*.gt.txt"))
        assert sum(line["proposal"] in truth for line in found) >= 10
        first = client.by_name()["lines/a_0001_001.png"]
        assert first["place"]["file"] == "a.png" and 40 < first["place"]["box"][1] < 70
        client.save(first, text="ſo it goes")
        client.save(client.lines()[0], "rejected")
    assert (tmp_path / "lines/a_0001_001.gt.txt").read_bytes() == "ſo it goes\n".encode()
    scored = ocr.evaluate(SANS, tmp_path, threads=1)
    assert (scored.lines, scored.skipped_lines) == (1, 15)
    assert run(["ocr", "read", str(tmp_path), "--model", str(SANS), "--threads", "1", "--json"]) == 0
    assert '"pages": 2' in capfd.readouterr().out
    shutil.rmtree(tmp_path / ".netwright-review")
    with reviewing(tmp_path, SANS) as client:
        counts = client.status()["counts"]
        assert (counts["unchecked"], counts["checked"], counts["rejected"]) == (14, 1, 1)


def test_the_readings_that_read_saved_are_not_taken_for_transcriptions(tmp_path):
    write_page(tmp_path / "a.png")
    assert run(["ocr", "read", str(tmp_path / "a.png"), "--model", str(SANS), "--save-lines", str(tmp_path / "b")]) == 0
    with reviewing(tmp_path / "b", SANS) as client:
        client.ask("POST", "accept-transcriptions")
        assert client.status()["counts"]["unchecked"] >= 6


def test_a_scan_with_a_text_is_aligned(tmp_path):
    (tmp_path / "a.gt.txt").write_text(" ".join(write_page(tmp_path / "a.png")))
    with reviewing(tmp_path, SANS) as client:
        assert client.status()["counts"]["aligned"] == 8
    assert ocr.evaluate(SANS, tmp_path, threads=1).skipped_lines == 0


def test_a_text_that_comes_after_its_scan_was_cut_is_aligned(tmp_path):
    truth = write_page(tmp_path / "a.png")
    with reviewing(tmp_path, SANS) as client:
        client.save(client.by_name()["lines/a_0001_001.png"], text="mine")
    (tmp_path / "a.gt.txt").write_text(" ".join(truth))
    with reviewing(tmp_path) as client:
        counts = client.status()["counts"]
    assert (counts["aligned"], counts["checked"], counts["unchecked"]) == (7, 1, 0)


@pytest.fixture
def endless_scan(tmp_path, monkeypatch):
    """Gives an event that is set once its cutting has begun."""
    write_page(tmp_path / "a.png", lines=6)
    has_begun, real = threading.Event(), LineCutter.pages

    def pages(cutter, path):
        (page,) = real(cutter, path)
        for _ in range(3000):
            yield page
            has_begun.set()
            threading.Event().wait(0.02)
        pytest.fail("it waited for the whole file")

    monkeypatch.setattr(LineCutter, "pages", pages)
    return has_begun


def test_the_server_ends_in_the_middle_of_a_book_that_has_a_text(tmp_path, endless_scan):
    (tmp_path / "a.gt.txt").write_text("a long text\n" * 99)
    with ocr.review(tmp_path, model=SANS, threads=1) as served:
        wait_for(lambda: Client(served.url).status()["activity"]["pages"] > 1, 60)
    assert not (tmp_path / "lines").exists()


def test_a_new_model_reads_the_lines_while_a_book_is_still_being_cut(tmp_path, model, endless_scan):
    with (
        locked_journal(tmp_path) as journal,
        closing(session.Session(journal, LineCutter(SANS, "cpu", 1), 0, "cpu", 1)) as opened,
    ):
        opened.start()
        assert endless_scan.wait(60)
        first = next(opened.folder.rows("unchecked"))
        opened.indexer.read_with(LineCutter(model, "cpu", 1))
        wait_for(lambda: opened.folder.line(first.id).model != first.model, 60)


def test_a_damaged_image_is_named_once_whatever_reads_it(lines, model):
    (lines / "0000.png").write_bytes(b"junk")
    with (
        locked_journal(lines) as journal,
        closing(session.Session(journal, LineCutter(model, "cpu", 1), 0, "cpu", 1)) as opened,
    ):
        opened.start()
        wait_for(lambda: opened.indexer.generation)
        opened.indexer.read_with(LineCutter(SANS, "cpu", 1))
        wait_for(lambda: opened.indexer.generation > 1)
        assert [finding["path"] for finding in opened.status()["findings"]] == ["0000.png"]


def test_a_text_in_another_encoding_is_named_and_left_alone(lines, monkeypatch):
    (lines / "0000.gt.txt").write_bytes("Größe".encode("cp1252"))
    (lines / "0001.gt.txt").write_bytes("AB".encode("utf-16"))
    monkeypatch.chdir(lines.parent)
    with reviewing("lines") as client:
        said = [(finding["path"], finding["message"]) for finding in client.status()["findings"]]
        assert said == [(f"000{number}.gt.txt", "is not UTF-8 text") for number in (0, 1)]
        line = client.by_name()["0002.png"]
        (lines / "0002.gt.txt").write_bytes(b"\xe9")
        assert client.put(line, "checked", "mine")[0] == 422 and len(client.lines()) == 13
    assert (lines / "0002.gt.txt").read_bytes() == b"\xe9"


@pytest.mark.parametrize("text", ["two\nlines", "l\ufffdst"])
def test_a_faulty_text_comes_back_on_undo_and_is_not_accepted_unseen(lines, text):
    (file := lines / "0000.gt.txt").write_text(text, "utf-8")
    with reviewing(lines) as client:
        client.save(client.save(client.by_name()["0000.png"], "edited", "typed"), "unchecked", text)
        assert file.read_text("utf-8") == f"{text}\n"
        assert client.ask("POST", "accept-transcriptions") == (200, 15)


def test_the_journal_keeps_an_editors_text_that_replaced_a_half_edited_one(lines):
    with reviewing(lines) as client:
        client.save(client.by_name()["0000.png"], "edited", "half")
        (lines / "0000.gt.txt").write_text("from an editor")
        client.save(client.by_name()["0000.png"], text="mine")
    assert '"was": "from an editor"' in (lines / "netwright-review.jsonl").read_text()


def test_an_upright_column_is_shown_with_its_top_to_the_left(tmp_path):
    column = Image.new("L", (40, 600), 255)
    column.paste(0, (0, 0, 40, 40))
    column.save(tmp_path / "column.png")
    with reviewing(tmp_path) as client:
        shown = Image.open(io.BytesIO(client.ask("GET", "lines/1/image")[1]))
    assert shown.size == (600, 40) and not shown.getpixel((0, 0))


def test_what_cannot_be_shown_is_named(tmp_path):
    write_page(tmp_path / "scan.png")
    (tmp_path / "lonely.gt.txt").write_text("no image")
    with reviewing(tmp_path) as client:
        said = str(client.status()["findings"])
    assert "--model" in said and "lonely.gt.txt" in said


def test_wrong_transcriptions_come_first_and_the_rest_can_be_accepted_at_once(lines, model):
    truth = (lines / "0007.gt.txt").read_text().strip()
    (lines / "0007.gt.txt").write_text("XXXXXXX")
    with reviewing(lines, model) as client:
        first = client.lines()[0]
        assert (first["name"], first["proposal"], first["reading"]) == ("0007.png", "XXXXXXX", truth)
        assert ocr.evaluate(model, lines, threads=1).lines == 16
        client.save(first, text=truth)
        client.save(client.lines()[0], "skipped")
        assert ocr.evaluate(model, lines, threads=1).lines == 1
        assert client.ask("POST", "accept-transcriptions") == (200, 14)
    assert ocr.evaluate(model, lines, threads=1).lines == 15
    assert '"was": "XXXXXXX"' in (lines / "netwright-review.jsonl").read_text()


def test_a_file_that_changed_elsewhere_is_not_overwritten_unseen(lines):
    with reviewing(lines) as client:
        line = client.by_name()["0000.png"]
        (lines / "0000.gt.txt").write_text("from an editor")
        code, now = client.put(line, "checked", "mine")
        assert (code, now["text"], (lines / "0000.gt.txt").read_text()) == (409, "from an editor", "from an editor")
        client.save(now, "rejected")
        assert client.put(now, "checked", "from another tab")[0] == 409


def test_a_text_that_is_accepted_as_it_is_keeps_its_bytes(lines):
    (lines / "0000.gt.txt").write_bytes(saved := b"\xef\xbb\xbfAB\r\n\r\n")
    with reviewing(lines) as client:
        assert client.save(client.by_name()["0000.png"])["text"] == "AB"
    assert (lines / "0000.gt.txt").read_bytes() == saved


def test_bad_requests_get_a_reason_and_change_nothing(lines):
    (lines / "0001.gt.txt").chmod(0o444)
    before = (lines / "0000.gt.txt").read_bytes()
    with reviewing(lines) as client:
        line = client.by_name()["0000.png"]
        for text, reason in ((" ", b"empty"), (None, b"empty"), ("a\0", b"control"), ("\ud800", b"UTF-8")):
            code, said = client.put(line, "checked", text)
            assert code == 422 and reason in said
        assert b"write-protected" in client.put(client.by_name()["0001.png"], "checked", "new")[1]
        assert client.put(line, "done", "a")[0] == client.put(line, "checked", 5)[0] == 400
        assert client.put({**line, "id": 999}, "checked", "a")[0] == 404
        assert client.ask("GET", "lines", count="x")[0] == 400
        assert b"at least 10" in client.ask("POST", "train")[1]
    assert (lines / "0000.gt.txt").read_bytes() == before


def test_only_its_own_page_is_answered(lines):
    with reviewing(lines) as client:
        assert client.origin.startswith("http://127.0.0.1:") and client.ask("GET", "")[0] == 200
        for path in ("", "status", "lines", "lines/1/image"):
            assert client.ask("GET", path, token="")[0] == client.ask("GET", path, token="é")[0] == 403
        assert client.ask("GET", "status", headers={"Host": "other.example"})[0] == 403
        for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
            assert client.ask("POST", "stop", headers={"Origin": origin})[0] == 403
        assert client.ask("POST", "stop", headers={"Origin": client.origin})[0] == 200


def test_nothing_outside_the_folder_is_served_or_changed(lines, tmp_path):
    outside = write_lines(tmp_path / "outside", 2)
    (outside / "0000.gt.txt").write_text("private")
    (lines / "linked").symlink_to(outside)
    (lines / "0000.gt.txt").unlink(), (lines / "0000.gt.txt").symlink_to(outside / "0000.gt.txt")
    with reviewing(lines) as client:
        found = client.by_name()
        assert len(found) == 15 and "leads out of the folder" in str(client.status()["findings"])
        (lines / "0001.png").unlink(), (lines / "0001.png").symlink_to(outside / "0001.png")
        assert client.ask("GET", f"lines/{found['0001.png']['id']}/image")[0] == 422
        for path in ("static/..%2Froutes.py", "models/..%2F..%2Foutside%2F0000.gt.txt", "models/0002.gt.txt"):
            assert client.ask("GET", path)[0] == 404


def test_a_folder_has_one_server_and_a_port_one_listener(lines, tmp_path):
    write_lines(lines / "part", 1)
    with reviewing(lines), pytest.raises(NetwrightError, match="is using this folder"), reviewing(lines):
        pass
    with pytest.raises(NetwrightError, match="is a part of"), reviewing(lines / "part"):
        pass
    taken = socket.create_server(("127.0.0.1", 0))
    with taken, pytest.raises(NetwrightError, match="another --port"), reviewing(lines, port=taken.getsockname()[1]):
        pass
    assert run(["ocr", "review", str(tmp_path / "missing")]) == 1


def test_a_damaged_index_is_made_anew(lines):
    with reviewing(lines) as client:
        client.save(client.lines()[0])
    next(lines.glob(".netwright-review/*.sqlite")).write_bytes(b"junk" * 999)
    with reviewing(lines) as client:
        assert client.status()["counts"]["checked"] == 1


def test_train_gives_a_model_that_reads_the_other_lines_again(tmp_path, model, monkeypatch):
    lines = write_lines(tmp_path / "lines", 48, seed=3)
    monkeypatch.setattr(session, "_AFTER_LEAVING", 0)
    with reviewing(lines, model) as client:
        for line in client.lines(40):
            client.save(line)
        client.ask("POST", "train", tab="a")
        client.ask("POST", "leave", tab="a")
        wait_for(
            lambda: all(
                "review.trainer" not in str(child.as_dict(["cmdline"])) for child in psutil.Process().children()
            )
        )
        assert client.run_ends()["phase"] == "stopped"
        client.ask("POST", "train")
        done = client.run_ends()
        assert (done["phase"], done["model"], done["lines"] + done["test_lines"]) == (
            *("finished", "model-1.traineddata", 40),
        )
        assert done["cer"] < 0.2 and client.idle()["model"] == "model-1.traineddata"
        assert client.ask("GET", "models/model-1.traineddata")[1] == (lines / "model-1.traineddata").read_bytes()
    with reviewing(lines) as client:
        assert client.status()["model"] == "model-1.traineddata" and client.status()["run"]["cer"] == done["cer"]


def test_a_killed_server_loses_no_line_and_its_run_ends_with_a_checkpoint(lines):
    with server_process(lines, "--threads", 1) as (process, client):
        client.idle()
        *accepted, typing = client.lines(13)
        saved = {line["name"]: client.save(line, text=f"AB{line['id']}")["text"] for line in accepted}
        client.save(typing, "edited", "half a li")
        client.ask("POST", "train")
        wait_for(lambda: "progress" in client.status()["run"])
        (trainer,) = psutil.Process(process.pid).children()
        process.kill()
    wait_for(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE)
    assert list(Path(lines, "model-1.traineddata.run").rglob("*.safetensors"))
    with reviewing(lines) as client:
        assert {line["name"]: line["text"] for line in client.lines(status="checked")} == saved
        assert client.lines()[0]["proposal"] == "half a li" and client.status()["run"]["phase"] == "stopped"
