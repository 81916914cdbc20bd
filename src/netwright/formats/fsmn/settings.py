"""The YAML file beside a model: its filter banks, its stacking, and a detector's rules."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import NetwrightError, failure, missing_extra
from netwright.files.reading import read_text
from netwright.formats.fsmn.stacking import MAX_STACKED, Stacking

try:
    import yaml
except ImportError:
    raise missing_extra("speech", "opening a model of FunASR or wekws") from None

MAX_SETTINGS_BYTES = 1 << 20
# Each part's places: in FunASR today, in its releases before 1.0, and in the runtimes that were made from it.
_FRONTEND = ("frontend_conf", "WavFrontend.frontend_conf")
_ENCODER = ("encoder_conf", "FSMN.encoder_conf")
_RULES = ("vad_post_conf", "vadPostArgs")
_WEKWS_FBANK = ("dataset_conf.fbank_conf", "dataset_conf.feature_extraction_conf")
_FRONTENDS = ("wavfrontend", "wavfrontendonline")
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "a word"}
_LONGEST_WINDOW_MS = 60_000


@dataclass(frozen=True)
class DetectorRules:
    """With the names and defaults of VADXOptions in FunASR's fsmn_vad_streaming/model.py. Times are in milliseconds."""

    detect_mode: int = 1
    max_start_silence_time: float = 3000.0
    max_end_silence_time: float = 800.0
    max_single_segment_time: float = 60_000.0
    window_size_ms: float = 200.0
    sil_to_speech_time_thres: float = 150.0
    speech_to_sil_time_thres: float = 150.0
    do_extend: bool = True
    lookback_time_start_point: float = 200.0
    lookahead_time_end_point: float = 100.0
    speech_noise_thres: float = 0.6
    speech_2_noise_ratio: float = 1.0
    decibel_thres: float = -100.0
    snr_thres: float = -100.0
    noise_frame_num_used_for_snr: int = 100
    sil_pdf_ids: tuple[int, ...] = (0,)


@dataclass(frozen=True)
class Settings:
    """A key is a path with dots, such as `frontend_conf.fs`."""

    path: Path
    document: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Settings":
        try:
            document = yaml.load(read_text(path, MAX_SETTINGS_BYTES), _Loader)
        except (yaml.YAMLError, ValueError, RecursionError) as problem:
            mark = getattr(problem, "problem_mark", None)
            message = f"is not sound YAML: {getattr(problem, 'problem', None) or type(problem).__name__}"
            raise failure(path, mark and f"line {mark.line + 1}", message, "Correct it, or copy it again.") from None
        settings = cls(path, document if isinstance(document, dict) else {})
        if not (settings.is_wekws or settings.place(*_FRONTEND)):
            message = "has neither FunASR's frontend_conf nor wekws's dataset_conf"
            raise failure(path, None, message, "Put the config.yaml that the model was trained with beside it.")
        return settings

    @property
    def is_wekws(self) -> bool:
        return bool(self.place("model.backbone") and self.place("dataset_conf"))

    def find(self, key: str) -> Any:
        value: Any = self.document
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value

    @property
    def rules_out_mvn(self) -> bool:
        """Whether FunASR's settings say in so many words that the features are not normalised."""
        return self.find(self.place(*_FRONTEND) or "").get("cmvn_file", "") is None

    def place(self, *keys: str) -> str | None:
        """The first of these sections that is there."""
        return next((key for key in keys if isinstance(self.find(key), dict)), None)

    def value(self, key: str, default: Any, least: float = -math.inf, most: float = math.inf) -> Any:
        """It has the type of its default."""
        kind, value = type(default), self.find(key)
        if value is None:
            return default
        try:
            # YAML 1.1 takes 1e-4 for a word.
            converted = value if kind is str else float(value)
            if isinstance(converted, str) or (kind is not str and _fits(converted, kind, least, most)):
                return kind(converted)
        except (TypeError, ValueError, OverflowError):
            pass
        bounds = f" from {least:g}" * (least > -math.inf) + f" up to {most:g}" * (most < math.inf)
        raise self.failure(key, "has an impossible value", f"Give {_WANTED[kind]}{bounds}.")

    def failure(self, key: str, message: str, advice: str) -> NetwrightError:
        return failure(self.path, key, message, advice)

    def encoder(self, name: str, default: Any, least: float = -math.inf) -> Any:
        return self.value(f"{self.place(*_ENCODER)}.{name}", default, least)

    def named_file(self, *keys: str) -> str | None:
        return next((name for key in keys if isinstance(name := self.find(key), str) and name), None)

    def filter_bank(self) -> dict[str, Any]:
        """As options of Kaldi's compute-fbank-feats. Dither is left out, so that results repeat."""
        if self.is_wekws:
            part = self.place(*_WEKWS_FBANK)
            for key in ("dataset_conf.feats_type", f"{part}.feature_type"):
                self._require(key, "fbank")
            rate, bins = self.value("dataset_conf.resample_conf.resample_rate", 16000.0), f"{part}.num_mel_bins"
            own = {"num-mel-bins": self.value(bins, 23), "window-type": self.value(f"{part}.window_type", "povey")}
        else:
            part = self.place(*_FRONTEND)
            if self.value("frontend", _FRONTENDS[0]).lower().replace("_", "") not in _FRONTENDS:
                raise self.failure("frontend", "is not WavFrontend", "netwright computes only its filter banks.")
            self._require(f"{part}.upsacle_samples", True)  # FunASR's own spelling
            self._require("normalize", "")
            rate = self.value(f"{part}.fs", 16000.0)
            own = {
                "num-mel-bins": self.value(f"{part}.n_mels", 80),
                "window-type": self.value(f"{part}.window", "hamming"),
                "snip-edges": self.value(f"{part}.snip_edges", True),
            }
        length, shift = self.value(f"{part}.frame_length", 25.0), self.value(f"{part}.frame_shift", 10.0)
        return {"sample-frequency": rate, "frame-length": length, "frame-shift": shift, "dither": 0.0, **own}

    def stacking(self) -> Stacking:
        if not self.is_wekws:
            part = self.place(*_FRONTEND)
            size, skip = (self.value(f"{part}.{name}", 1, 1, MAX_STACKED) for name in ("lfr_m", "lfr_n"))
            return Stacking((size - 1) // 2, size // 2, skip)
        skip = self.value("dataset_conf.frame_skip", 1, 1, MAX_STACKED)
        if not self.value("dataset_conf.context_expansion", False):
            return Stacking(skip=skip)
        part = "dataset_conf.context_expansion_conf"
        left, right = (self.value(f"{part}.{side}", 1, 0, MAX_STACKED) for side in ("left", "right"))
        return Stacking(left, right, skip, pads_end=False)

    def detector_rules(self, outputs: int) -> DetectorRules | None:
        """None for a model that is no voice detector."""
        model = self.find("model")
        part = self.place(*_RULES) or ("model_conf" if isinstance(model, str) and "vad" in model.lower() else None)
        if not part:
            return None
        values: dict[str, Any] = {}
        for field in fields(DetectorRules)[:-1]:
            least = 0 if "time" in field.name or field.name == "speech_2_noise_ratio" else -math.inf
            values[field.name] = self.value(f"{part}.{field.name}", field.default, least)
        for name, most in (("window_size_ms", _LONGEST_WINDOW_MS), ("noise_frame_num_used_for_snr", math.inf)):
            self.value(f"{part}.{name}", values[name], 1, most)
        silences = self.find(f"{part}.sil_pdf_ids") or [0]
        if not (isinstance(silences, list) and all(type(at) is int and 0 <= at < outputs for at in silences)):
            raise self.failure(f"{part}.sil_pdf_ids", "is not a list of outputs", f"Give some of 0 to {outputs - 1}.")
        return DetectorRules(**values, sil_pdf_ids=tuple(silences))

    def with_tokens(self, count: int, has_own_ctc_layer: bool) -> bytes:
        """The file for this model once it has `count` new tokens, which a tokens file beside it lists."""
        changed = Settings(self.path, deepcopy(self.document))
        document = changed.document
        if self.is_wekws:
            document["model"]["output_dim"] = count
        else:
            encoder = changed.find(self.place(*_ENCODER) or "") or {}
            if not has_own_ctc_layer:
                encoder["output_dim"] = count
            if self.detector_rules(1 << 31):
                _detector_to_spotter(document, encoder)
            tokenizer = changed.find("tokenizer_conf") if self.place("tokenizer_conf") else {}
            document["tokenizer_conf"] = _without(tokenizer, "token_list", "seg_dict", "seg_dict_file")
            document.pop("token_list", None)
            if "vocab_size" in document:
                document["vocab_size"] = count
        return yaml.safe_dump(document, sort_keys=False, allow_unicode=True).encode()

    def _require(self, key: str, supported: Any) -> None:
        if (value := self.value(key, supported)) != supported:
            advice = "netwright runs models on log filter banks of 16-bit samples, normalised globally."
            raise self.failure(key, f"is {value}, which is not supported", advice)


def _detector_to_spotter(document: dict[str, Any], encoder: dict[str, Any]) -> None:
    """The same network as FunASR's FsmnKWS, which takes the logits straight from it."""
    for key in _RULES:
        document.pop(key, None)
    encoder["use_softmax"] = False
    document.update(model="FsmnKWS", model_conf={"ctc_weight": 1.0}, encoder="FSMN", frontend="WavFrontend")
    document.update(tokenizer="CharTokenizer", tokenizer_conf={"unk_symbol": "<unk>", "split_with_space": True})
    document.update(ctc_conf={"extra_linear": False})


def _without(section: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key not in keys}


def _fits(number: float, kind: type, least: float, most: float) -> bool:
    return math.isfinite(number) and least <= number <= most and kind(number) == number


class _Loader(yaml.SafeLoader):
    """A trainer may have noted Python's objects among its settings. They are read as None, and tuples as lists."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        if len(node.value) > MAX_SETTINGS_BYTES // 100:  # merges of merges double at each level
            raise ValueError


def _tuple_as_list(loader: _Loader, node: Any) -> list[Any]:
    return loader.construct_sequence(node)


_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _tuple_as_list)
_Loader.add_multi_constructor("tag:yaml.org,2002:python/", lambda *_: None)
