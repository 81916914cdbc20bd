"""What the examples share. Each takes a folder to work in, and `--quick` to try every step without learning much."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

QUICK = "--quick" in sys.argv


def start(name: str) -> None:
    named = [argument for argument in sys.argv[1:] if argument != "--quick"]
    folder = Path(named[0] if named else f"example-{name}")
    folder.mkdir(parents=True, exist_ok=True)
    print(f"$ cd {shlex.quote(str(folder))}")
    os.chdir(folder)


def netwright(line: str) -> str:
    """Runs a command as a user would type it, and gives what it printed."""
    print(f"\n$ netwright {line}", flush=True)
    status, printed = run(shlex.split(line))
    print(printed, end="", flush=True)
    if status:
        sys.exit(status)
    return printed


def run(arguments: list[str]) -> tuple[int, str]:
    command = [sys.executable, "-P", "-m", "netwright", *arguments]
    result = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    return result.returncode, result.stdout
