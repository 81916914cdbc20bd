"""Makes `import caffe` give this package."""

import sys

from netwright import caffe


def install() -> None:
    for part in ("", ".io", ".proto", ".proto.caffe_pb2"):
        sys.modules[f"caffe{part}"] = sys.modules[f"{caffe.__name__}{part}"]
