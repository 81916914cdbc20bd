"""A client of the review server that does what the page's scripts do, and pages to review."""

import json
import select
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from page_toy import Sheet

from netwright import ocr

SANS = Path(__file__).parent / "pages" / "fixtures" / "sans.traineddata"
_WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def write_page(path, seed=0, lines=8):
    """Gives its lines' texts."""
    sheet = Sheet(width=24, height=4 + 1.5 * lines, seed=seed)
    for row in range(lines):
        sheet.put(sheet.phrase(6), 2, 3 + 1.5 * row)
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.image.save(path)
    return sheet.lines


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or "chromium")


def wait_for(condition, seconds=900):
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "it never happened"
        time.sleep(min(0.02 + waited / 10, 2))
    return result


class Client:
    def __init__(self, url):
        self.url, parts = url, urlsplit(url)
        self.origin, self.token = f"http://{parts.netloc}", parts.query.removeprefix("token=")

    def ask(self, method, path, body=None, headers=(), **query):
        """Gives the status, and the body as JSON if it is that."""
        address = f"{self.origin}/{path}?{urlencode({'token': self.token, **query}, doseq=True)}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(address, data, {"Content-Type": "application/json", **dict(headers)})
        request.method = method
        try:
            response = _WITHOUT_PROXY.open(request)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            content = response.read()
            return response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content

    def status(self):
        return self.ask("GET", "status")[1]

    def idle(self):
        return wait_for(lambda: (status := self.status())["activity"]["what"] == "idle" and status)

    def lines(self, count=50, **query):
        return self.ask("GET", "lines", count=count, **query)[1]

    def by_name(self):
        return {line["name"]: line for line in self.lines()}

    def put(self, line, status, text):
        return self.ask("PUT", f"lines/{line['id']}", {"version": line["version"], "status": status, "text": text})

    def save(self, line, status="checked", text=None):
        code, saved = self.put(line, status, line["proposal"] if text is None else text)
        assert code == 200, saved
        return saved

    def run_ends(self):
        return wait_for(lambda: (run := self.status()["run"])["phase"] not in ("running", "stopping") and run, 900)


@contextmanager
def reviewing(folder, model=None, **options):
    with ocr.review(folder, model=model, threads=1, **options) as served:
        client = Client(served.url)
        client.idle()
        yield client


@contextmanager
def server_process(folder, *options):
    """Gives the process and a client of it."""
    command = [sys.executable, "-m", "netwright", "ocr", "review", folder, "--no-browser", "--json", *options]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        try:
            assert select.select([process.stdout], [], [], 120)[0], "it printed no address"
            yield process, Client(json.loads(process.stdout.readline())["url"])
        finally:
            process.terminate()
