"""The review page in Chromium. Any script error, or request to another server, fails a test."""

import pytest
from PIL import Image
from playwright.sync_api import expect
from reviewing import SANS, chromium, reviewing, server_process, wait_for, write_page
from toy import write_lines
from toy_model import write_toy_model

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    context, faults = browser.new_context(viewport={"width": 1200, "height": 800}), []

    def visit(client):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
        page.on("request", lambda request: request.url.startswith(client.origin) or faults.append(request.url))
        page.goto(client.url)
        return page

    yield visit
    context.close()
    assert faults == []


def field(page):
    expect(page.locator(".current input")).to_be_focused()
    return page.locator(".current input")


def name(page):
    return page.locator(".current .name").inner_text()


def text_file(folder, image):
    return folder / f"{image.removesuffix('.png')}.gt.txt"


def decide(page, key):
    """Gives the name of the line."""
    before = field(page) and name(page)
    page.keyboard.press(key)
    expect(page.locator(".current .name", has_text=before)).to_have_count(0)
    return before


def test_the_keys_accept_skip_reject_and_undo(tmp_path, visit):
    write_page(tmp_path / "scan.png")
    with reviewing(tmp_path, SANS) as client:
        page = visit(client)
        reading = field(page).input_value()
        field(page).fill("a")
        page.keyboard.press("Alt+1")
        wait_for(lambda: (file := text_file(tmp_path, name(page))).exists() and file.read_text() == "aſ\n")
        accepted = decide(page, "Enter")
        skipped, rejected = decide(page, "Alt+s"), decide(page, "Alt+r")
        for status, line in (("checked", accepted), ("skipped", skipped), ("rejected", rejected)):
            assert [found["name"] for found in client.lines(status=status)] == [line]
        for line in (rejected, skipped, accepted):
            decide(page, "Alt+z")
            assert name(page) == line
        expect(field(page)).to_have_value("aſ")
        page.keyboard.press("Escape")
        expect(field(page)).to_have_value(reading)
        assert client.status()["counts"]["unchecked"] == 8 and not list(tmp_path.rglob("*.gt.txt"))
        page.keyboard.press("Alt+p")
        expect(page.get_by_role("dialog")).to_contain_text("scan.png")
        expect(page.locator("#page .frame")).to_be_in_viewport()
        page.keyboard.press("Escape")
        assert len({decide(page, "Enter") for _ in range(8)}) == 8
        expect(page.get_by_text("Nothing is left to check")).to_be_visible()
        page.get_by_role("button", name="Checked 8").click()
        assert field(page) and name(page) == "lines/scan_0001_001.png"


@pytest.mark.parametrize("width", [1200, 380])
def test_the_text_stands_under_its_image_at_its_width(tmp_path, visit, width):
    write_page(tmp_path / "scan.png")
    with reviewing(tmp_path, SANS) as client:
        page = visit(client)
        page.set_viewport_size({"width": width, "height": 700})
        field(page)
        measure = """() => {
            const range = document.createRange();
            range.selectNodeContents(document.querySelector(".current .marks"));
            const text = range.getBoundingClientRect();
            const image = document.querySelector(".current img").getBoundingClientRect();
            return Math.abs(text.left - image.left) < 3 && Math.abs(text.width / image.width - 1) < 0.05
                && text.top >= image.bottom && text.top < image.bottom + 25;
        }"""
        wait_for(lambda: page.evaluate(measure), 30)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_and_texts_stay_text_and_arabic_runs_from_the_right(tmp_path, visit):
    markup = "<img src=x onerror=alert(1)> &amp; <b>"
    (folder := tmp_path / markup).mkdir()
    for stem, text in ((markup, markup), ("arabic", "12 كتاب (جديد)")):
        Image.new("L", (300, 40), 200).save(folder / f"{stem}.png")
        (folder / f"{stem}.gt.txt").write_text(text)
    (folder / f"lonely {markup}.gt.txt").write_text("no image")
    with reviewing(folder) as client:
        page = visit(client)
        expect(page.get_by_label(f"Text of {markup}.png")).to_have_value(markup)
        expect(page.get_by_label("Text of arabic.png")).to_have_css("direction", "rtl")
        expect(page.locator("#problems")).to_contain_text(f"lonely {markup}")
        assert page.locator("b, img[src=x]").count() == 0 and markup in page.title()


def test_two_tabs_never_overwrite_each_other_unseen(tmp_path, visit):
    with reviewing(write_lines(tmp_path, 3)) as client:
        first, second = visit(client), visit(client)
        expect(second.locator(".current")).to_be_visible()
        field(first).fill("first")
        file = text_file(tmp_path, decide(first, "Enter"))
        second.locator(".current input").fill("second")
        second.keyboard.press("Enter")
        expect(second.locator(".current .conflict")).to_contain_text("It is now checked, and its file says: first")
        assert file.read_text() == "first\n"
        second.get_by_role("button", name="Save mine instead").click()
        wait_for(lambda: file.read_text() == "second\n")


def test_a_refused_verdict_writes_nothing_and_the_direction_follows_the_typing(tmp_path, visit):
    for stem in "ab":
        Image.new("L", (300, 40), 200).save(tmp_path / f"{stem}.png")
    with reviewing(tmp_path) as client:
        page = visit(client)
        field(page).press("Enter")
        expect(page.locator(".current .problem")).to_contain_text("empty")
        decide(page, "ArrowDown")
        file = text_file(tmp_path, name(page))
        field(page).fill("abc")
        expect(page.locator(".current .state")).to_have_text("saved")
        assert list(tmp_path.glob("*.gt.txt")) == [file]
        page.reload()
        field(page).fill("كتاب.")
        expect(field(page)).to_have_css("direction", "rtl")
        file.write_text("from an editor")
        page.keyboard.type("!")
        expect(page.locator(".current .conflict")).to_be_visible()
        page.keyboard.press("Escape")
        page.locator("h1").click()
        page.keyboard.press("Enter")
        expect(field(page)).to_have_value("from an editor")


def test_killing_the_server_while_typing_loses_no_accepted_line(tmp_path, visit):
    with server_process(write_lines(tmp_path, 12)) as (process, client):
        page, accepted = visit(client), {}
        for number in range(6):
            field(page).fill(f"line {number}")
            accepted[decide(page, "Enter")] = f"line {number}"
        field(page).fill("half")
        process.kill()
        process.wait()
        page.keyboard.type(" a line")
        page.keyboard.press("Enter")
        expect(page.locator("#offline")).to_contain_text("does not answer")
        expect(page.locator(".current .state")).to_have_text("not saved")
        expect(field(page)).to_have_value("half a line")
    with reviewing(tmp_path) as client:
        assert {line["name"]: line["text"] for line in client.lines(status="checked")} == accepted


def test_an_empty_folder_says_what_to_do(tmp_path, visit):
    with reviewing(tmp_path) as client:
        page = visit(client)
        expect(page.get_by_text("This folder has no scans or lines")).to_be_visible()
        expect(page.get_by_role("button", name="Train")).to_be_disabled()


def test_a_transcribed_set_is_proofread_and_trained_on(tmp_path, visit):
    folder, model = write_lines(tmp_path / "lines", 40, seed=3), write_toy_model(tmp_path)
    truth = (folder / "0007.gt.txt").read_text()
    (folder / "0007.gt.txt").write_text("XXXXXXX")
    with reviewing(folder, model) as client:
        page = visit(client)
        expect(page.locator(".current .marks mark")).to_have_text("XXXXXXX")
        page.keyboard.press("Alt+m")
        assert text_file(folder, decide(page, "Enter")).read_text() == truth
        page.get_by_role("button", name="Accept the rest").click()
        page.get_by_role("button", name="Accept them").click()
        expect(page.get_by_text("40 lines can be trained on")).to_be_visible()
        page.get_by_role("button", name="Train").click()
        expect(page.get_by_role("button", name="Stop")).to_be_visible()
        page.route("**/status?*", lambda route: route.abort())
        expect(page.get_by_text("Training was stopped")).to_be_visible()
        page.unroute("**/status?*")
        expect(page.get_by_text("Errors now")).to_be_visible(timeout=600_000)
        with page.expect_download() as download:
            page.get_by_role("link", name="model-1.traineddata").click()
        assert download.value.path().read_bytes() == (folder / "model-1.traineddata").read_bytes()
