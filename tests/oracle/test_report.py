import subprocess

from training.hostile import hostile_report, require_only_text


def test_chromium_shows_the_report_with_hostile_names_as_text(tmp_path):
    page = hostile_report(tmp_path).rename(tmp_path / "report.html")
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    options = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}", "--enable-logging=stderr"]
    shown = subprocess.run(
        ["chromium", *options, *quiet, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=180
    )
    assert shown.returncode == 0, shown.stderr
    assert "CONSOLE" not in shown.stderr
    require_only_text(shown.stdout)
