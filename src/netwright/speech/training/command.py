"""`speech train`, on alignments or from text."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from netwright.diagnostics.findings import Pathish, failure
from netwright.diagnostics.flags import flag
from netwright.formats.kaldi.rules import KALDI_RATE, Update
from netwright.speech.ctc.job import CtcJob, CtcRequest
from netwright.speech.ctc.tokens import Units
from netwright.speech.preparation import Cmvn
from netwright.speech.training.job import SpeechJob, Start, parts_of
from netwright.training import run_folder
from netwright.training.options import RunOptions, run_dir_beside
from netwright.training.run import TrainingResult, run
from netwright.training.state import Listener


def train(
    data: Pathish,
    cv: Pathish | None,
    output: Pathish,
    *,
    ctc: bool = False,
    proto: Pathish | None = None,
    from_model: Pathish | None = None,
    ali: Pathish | None = None,
    cv_ali: Pathish | None = None,
    transition_model: Pathish | None = None,
    feature_transform: Pathish | None = None,
    rule: Literal["default", "kaldi"] = "default",
    momentum: float = 0.0,
    l1_penalty: float = 0.0,
    l2_penalty: float = 0.0,
    tokens: Pathish | None = None,
    units: Units | None = None,
    frame_skip: int | None = None,
    fbank_config: Pathish | None = None,
    cmvn: Cmvn | None = None,
    batch_size: int | None = None,
    allow_pipes: bool = False,
    listener: Listener | None = None,
    **run_options: Any,
) -> TrainingResult:
    """Trains a model into the folder `output`, or continues its run. `run_options` are the fields of `RunOptions`."""
    options = RunOptions.of(run_options, run_dir_beside(Path(output)))
    for_ctc = {"tokens": tokens, "units": units, "frame_skip": frame_skip, "fbank_config": fbank_config, "cmvn": cmvn}
    if ctc:
        kaldis = {"rule": rule != "default", "momentum": momentum, "l1_penalty": l1_penalty, "l2_penalty": l2_penalty}
        alignments_options = {"ali": ali, "cv_ali": cv_ali, "transition_model": transition_model, **kaldis}
        _refuse_any(alignments_options, "training on alignments", "Leave it out, or leave out --ctc.")
        request = CtcRequest(
            data=Path(data),
            cv=Path(cv) if cv else None,
            proto=proto,
            from_model=from_model,
            feature_transform=feature_transform,
            tokens=tokens,
            units=units,
            frame_skip=frame_skip,
            fbank_config=fbank_config,
            cmvn=cmvn,
            batch_size=batch_size,
            allow_pipes=allow_pipes,
        )
        return run(CtcJob.of(request, Path(output), options), listener)
    _refuse_any(for_ctc, "training from text", "Add --ctc, or leave it out.")
    if cv is None:
        raise failure(None, None, "training on alignments needs held-out data", "Give --cv, or add --ctc.")
    if rule not in ("default", "kaldi"):
        raise failure(None, None, f"--rule is {rule}", "Give default or kaldi.")
    if rule != "kaldi" and (momentum or l1_penalty or l2_penalty):
        raise failure(None, None, "--momentum and the penalties belong to Kaldi's update", "Add --rule kaldi.")
    update = Update(options.learning_rate or KALDI_RATE, momentum, l1_penalty, l2_penalty) if rule == "kaldi" else None
    start = Start.read(proto, from_model, feature_transform, options.seed)
    # A run of format 1 did not heed the transform, and goes on as it began.
    if options.restart or run_folder.format_version(options.run_dir) > 1:
        start = replace(start, preparation=start.preparation.as_shown_by(start.transform))
    alignments = Path(ali or data), Path(cv_ali or cv)
    training, held_out = parts_of(start, (Path(data), Path(cv)), alignments, transition_model, allow_pipes)
    return run(SpeechJob(start, training, held_out, update, batch_size, output=Path(output), options=options), listener)


def _refuse_any(options: Mapping[str, object], owner: str, advice: str) -> None:
    if name := next((name for name, value in options.items() if value), None):
        raise failure(None, None, f"{flag(name)} belongs to {owner}", advice)
