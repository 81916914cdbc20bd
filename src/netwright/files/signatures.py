"""What a file that no reader wants looks like, so that a message can say more than "unknown"."""

import re
from typing import NamedTuple


class Likeness(NamedTuple):
    """`what` can follow "it looks like"."""

    what: str
    advice: str


_OTHER_TOOLKIT = "netwright reads the models of Tesseract, Kaldi's nnet1, Caffe and sampleNMT."
_FSMN = "Of such files, netwright opens the FSMN models of FunASR and wekws, with their config.yaml beside them."
_UNPACK = "Unpack it, and name what it holds."
_ONNX = rb"\x08[\x03-\x10][\x12\x3a]"
# The first that matches the file's head counts.
_SIGNATURES = {
    rb"\Z": ("an empty file", "Copy, download or make it again."),
    rb"\0+\Z": ("a file of only zeros", "A crash or an unfinished download leaves such a file. Get it again."),
    rb"version https://git-lfs": ("a Git LFS pointer", "Run `git lfs pull`, or download the raw file."),
    rb"(?i:\s*<(!doctype html|html))": ("a web page", "Download the raw file, not the page that shows it."),
    rb"PK\x03\x04.{26}[^\0]*data\.pkl": ("a PyTorch file", _FSMN),
    rb"PK\x03\x04": ("a zip archive", _UNPACK),
    rb".{257}ustar": ("a tar archive", _UNPACK),
    rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!": ("a compressed file", _UNPACK),
    rb"\x93NUMPY": ("a NumPy array", "`netwright caffe run --input` takes it."),
    rb"\x80[\x02-\x05][^\0]": ("a Python pickle", f"It is not opened, since that runs code. {_OTHER_TOOLKIT}"),
    rb'.{4}\0\0\0\0\{"': ("a safetensors file", "If it is a checkpoint of netwright's, name its run folder."),
    _ONNX: ("an ONNX model", "Of such files, netwright opens PaddleOCR's recognisers and FunASR's FSMN."),
    rb"GGUF|.{4}TFL3|ftrt|ptrt": ("a model for another runtime", _OTHER_TOOLKIT),
    rb"RIFF.{4}WAVE|fLaC|OggS|ID3[\x02-\x04]|NIST_1A": ("a recording", "List it in the wav.scp of a data folder."),
    rb"%PDF-": ("a PDF document", "`netwright ocr read` reads its pages."),
    rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*|GIF8|RIFF.{4}WEBP": ("an image", "`netwright ocr read` reads it."),
    rb"\x7fELF|#!": ("a program", "Name the files that it works on."),
    rb"\xff\xfe|\xfe\xff": ("UTF-16 text", "Save it as UTF-8."),
    rb"(\0B)?ContextDependency": ("Kaldi's decision tree", "Name the final.mdl beside it."),
    rb"\d+\r?\nNULL ": ("a Tesseract unicharset", "Name the starter that combine_lang_model makes from it."),
    rb"(WordStr|[^\s]{1,4})( -?\d+){5}(\r?\n| #)": ("a Tesseract box file", "Name the .lstmf or .gt.txt file instead."),
    rb'\s*(\{\s*"|\[\s*[{"])': ("JSON", ""),
    rb"\s*<\?xml": ("XML", ""),
}


def likeness(head: bytes) -> Likeness | None:
    head = head.removeprefix(b"\xef\xbb\xbf")
    matches = (words for pattern, words in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL))
    return next((Likeness(*words) for words in matches), None)


def is_onnx(head: bytes) -> bool:
    return bool(re.match(_ONNX, head))


def is_text(head: bytes) -> bool:
    """The head may end within a character."""
    return b"\0" not in head and "\ufffd" not in head.decode(errors="replace")[:-1]
