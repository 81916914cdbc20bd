"""What a shim runs: `python -m netwright.cli.dropin TOOL ARGUMENT...`."""

import sys
from collections.abc import Sequence
from importlib import import_module

from netwright.cli.dropin import TOOLS
from netwright.cli.streams import prepare_process, to_stderr


def run(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] not in TOOLS:
        to_stderr(f"Name one of: {', '.join(TOOLS)}")
        return 2
    module, function = TOOLS[arguments[0]]
    return getattr(import_module(f"{__package__}.{module}"), function)(arguments[0], arguments[1:])


if __name__ == "__main__":
    prepare_process()
    sys.exit(run(sys.argv[1:]))
