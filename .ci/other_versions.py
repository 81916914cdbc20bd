"""Runs the quick tests on the oldest or the newest dependencies that pyproject.toml admits, PyTorch aside.

    .venv/bin/python .ci/other_versions.py oldest|newest [pytest's arguments]

They go into an environment that lies over this one. It holds only what differs, so PyTorch is installed once.
"""

import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distributions, version
from pathlib import Path

ROOT = Path(__file__).parent.parent


def requirements() -> list[str]:
    """Those of netwright and of the extras that users install."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    found = list(project["dependencies"])
    for extra, listed in project["optional-dependencies"].items():
        if extra not in ("all", "dev"):
            found += listed
    return [requirement for requirement in found if not requirement.startswith("torch>")]


def main(which: str, *pytest_arguments: str) -> int:
    wanted = {
        "oldest": [requirement.replace(">=", "==") for requirement in requirements()],
        "newest": ["--upgrade", "--upgrade-strategy=eager", *requirements(), f"torch=={version('torch')}"],
    }[which]
    folder = ROOT / f".venv-{which}"
    venv.create(folder, clear=True, symlinks=sys.platform != "win32")
    paths = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
    beneath = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    Path(paths["purelib"], "locked.pth").write_text(beneath, encoding="utf-8")

    python = Path(paths["scripts"], "python")
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--only-binary=:all:", *wanted], check=True)
    changed = sorted(f"{package.name} {package.version}" for package in distributions(path=[paths["purelib"]]))
    if not changed:
        print(f"The {which} versions are the locked ones, which `make test` tests.")
        return 0
    print("Testing with", ", ".join(changed), flush=True)
    # The packages beneath would offer pytest plugins that their other versions may lack.
    pytest = [python, "-m", "pytest", "--disable-plugin-autoload", "-p", "xdist"]
    return subprocess.run([*pytest, *pytest_arguments], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
