"""Makes `import caffe` give this package."""

import sys

from netwright import caffe


def install() -> None:
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(f"{caffe.__name__}."):
            sys.modules[name.removeprefix("netwright.")] = module
