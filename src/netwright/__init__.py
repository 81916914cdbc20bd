"""Train and run other toolkits' networks from their own files. Each job is a package, such as `ocr`."""

from typing import TYPE_CHECKING

from netwright.diagnostics.findings import Finding, NetwrightError
from netwright.formats.caffe import users_code
from netwright.lazy import lazy_exports

if TYPE_CHECKING:
    from netwright import caffe, ocr, speech, translation, vision
    from netwright.api.checking import check
    from netwright.api.loading import load

__all__ = ["Finding", "NetwrightError", "caffe", "check", "load", "ocr", "speech", "translation", "vision"]

_PACKAGES = {name: name for name in ("caffe", "ocr", "speech", "translation", "vision")}
__getattr__ = lazy_exports(__name__, {"check": "api.checking", "load": "api.loading", **_PACKAGES})


def _provide_caffe() -> None:
    from netwright.caffe.aliasing import install

    install()


users_code.BEFORE_IMPORT.append(_provide_caffe)
