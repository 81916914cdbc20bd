"""Train and run other toolkits' networks from their own files. Each job is a package, such as `ocr`."""

import os
import sys
from typing import TYPE_CHECKING

from netwright.diagnostics.findings import Finding, NetwrightError
from netwright.formats.caffe import users_code
from netwright.lazy import lazy_exports

if TYPE_CHECKING:
    from netwright import caffe, dnn, ocr, speech, translation, vision
    from netwright.api.checking import check
    from netwright.api.loading import load

__all__ = ["Finding", "NetwrightError", "caffe", "check", "dnn", "load", "ocr", "speech", "translation", "vision"]

# ONNX Runtime keeps a device id and uploads events unless this is set when it loads. Child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if _runtime := sys.modules.get("onnxruntime"):
    _runtime.disable_telemetry_events()  # all that can be done once the user's program has loaded it

_PACKAGES = {name: name for name in ("caffe", "dnn", "ocr", "speech", "translation", "vision")}
__getattr__ = lazy_exports(__name__, {"check": "api.checking", "load": "api.loading", **_PACKAGES})


def _provide_caffe() -> None:
    from netwright.caffe.aliasing import install

    install()


users_code.BEFORE_IMPORT.append(_provide_caffe)
