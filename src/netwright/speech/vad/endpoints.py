"""From each frame's probability of silence to the starts and ends of speech, by FunASR's rules.

They are those of FsmnVADStreaming in its fsmn_vad_streaming/model.py, with a fixed `max_end_silence_time`.
"""

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from netwright.formats.fsmn.settings import DetectorRules

_ONE_UTTERANCE = 0  # a `detect_mode`
_NO_NOISE_YET = -100.0  # decibels
Span = tuple[int, int]  # the first frame, and the one after the last


class Endpointer:
    """For one recording. `start` is the first frame of the segment that is going on, if one is."""

    def __init__(self, rules: "DetectorRules", frame_ms: float) -> None:
        def frames(milliseconds: float) -> int:
            return int(milliseconds / frame_ms)

        self._rules, self._frame_ms = rules, frame_ms
        self._window: deque[bool] = deque(maxlen=max(frames(rules.window_size_ms), 1))
        self._to_speech = frames(rules.sil_to_speech_time_thres)
        self._to_silence = frames(rules.speech_to_sil_time_thres)
        # The window has been turning silent for a while before silence is counted.
        self._end_silence_ms = rules.max_end_silence_time - rules.speech_to_sil_time_thres
        self._start_lookback = frames(rules.window_size_ms)
        self._end_lookback = max(frames(self._end_silence_ms), 0)
        if rules.do_extend:
            self._start_lookback += frames(rules.lookback_time_start_point)
            self._end_lookback = max(self._end_lookback - frames(rules.lookahead_time_end_point) - 1, 0)
        self._frames, self._last_end, self._noise_level = 0, 0, _NO_NOISE_YET
        self._has_stopped = False
        self._reset()

    def push(self, silences: Iterable[float], levels: Iterable[float]) -> list[Span]:
        """The segments that these frames end. `levels` are their energies in decibels."""
        spans = []
        for silence, level in zip(silences, levels, strict=True):
            if not self._has_stopped and (end := self._step(self._is_speech(silence, level))) is not None:
                spans += self._close(end)
            self._frames += 1
        return spans

    def finish(self) -> list[Span]:
        return self._close(self._frames)

    def _reset(self) -> None:
        self.start: int | None = None
        self._window.clear()
        self._speech_frames, self._window_is_speech, self._silent_frames = 0, False, 0

    def _close(self, end: int) -> list[Span]:
        start, self._last_end = self.start, end
        self._has_stopped = self._rules.detect_mode == _ONE_UTTERANCE
        self._reset()
        return [] if start is None else [(start, end)]

    def _is_speech(self, silence: float, level: float) -> bool:
        rules = self._rules
        if level < rules.decibel_thres:
            return False
        if 1 - silence >= min(silence, 1.0) ** rules.speech_2_noise_ratio + rules.speech_noise_thres:
            return level - self._noise_level >= rules.snr_thres
        share = 1.0 if self._noise_level <= _NO_NOISE_YET else 1 / rules.noise_frame_num_used_for_snr
        self._noise_level += share * (level - self._noise_level)
        return False

    def _step(self, is_speech: bool) -> int | None:
        """The end of the segment, if this frame settles it."""
        window, was_speech, frame = self._window, self._window_is_speech, self._frames
        self._speech_frames += int(is_speech) - int(len(window) == window.maxlen and window[0])
        window.append(is_speech)
        if was_speech:
            self._window_is_speech = self._speech_frames > self._to_silence
        else:
            self._window_is_speech = self._speech_frames >= self._to_speech
        self._silent_frames = 0 if was_speech or self._window_is_speech else self._silent_frames + 1
        silent_ms = self._silent_frames * self._frame_ms

        if self.start is None:
            if self._window_is_speech:
                self.start = max(frame - self._start_lookback, self._last_end)
            elif self._rules.detect_mode == _ONE_UTTERANCE and silent_ms > self._rules.max_start_silence_time:
                self._has_stopped = True
            return None
        if self._silent_frames and silent_ms >= self._end_silence_ms:
            return frame - self._end_lookback + 1
        is_too_long = (frame - self.start + 1) * self._frame_ms > self._rules.max_single_segment_time
        return frame + 1 if is_too_long else None
