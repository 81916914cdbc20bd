"""`netwright speech ...`. A job is imported only when its command runs."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from netwright import speech
from netwright.cli import options
from netwright.cli.output import Output, command
from netwright.cli.streams import to_stderr
from netwright.cli.training import conclude, training_command, with_run_options
from netwright.diagnostics.findings import counted
from netwright.diagnostics.rendering import printable

app = typer.Typer(help="Train and run the acoustic models of Kaldi's nnet1, FunASR and wekws.", no_args_is_help=True)

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model of nnet1, FunASR or wekws, or its folder.")]
Data = Annotated[str, typer.Option(metavar="DIR", help="A data folder, a recording, or a table of prepared features.")]
Transform = Annotated[str | None, typer.Option(metavar="F", help="By default the one beside the model; '' for none.")]
Counts = Annotated[str | None, typer.Option(metavar="F", help="By default those beside the model; '' for none.")]
TransitionModel = Annotated[
    str | None, typer.Option(metavar="F", help="The final.mdl, if it is not in its usual place.")
]
FbankConfig = Annotated[
    Path | None, typer.Option(metavar="F", help="Compute features from wav.scp with these options.")
]
Cmvn = Annotated[
    Literal["none", "mean", "mean-variance"] | None,
    typer.Option(help="What is normalised for each speaker; by default what the model's files say."),
]
Chunk = Annotated[int | None, typer.Option(min=1, help="Run on this many frames at a time, as for live audio.")]


class Rule(StrEnum):
    DEFAULT = "default"
    KALDI = "kaldi"


@app.command()
@with_run_options()
def train(
    data: Annotated[Path, typer.Option(metavar="DIR", help="The data folder to train on.")],
    output_path: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="For the model and its files.")],
    cv: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The data that chooses the best model; with --ctc, optional.")
    ] = None,
    ctc: Annotated[bool, typer.Option("--ctc", help="Train from `text`, with no alignments.")] = False,
    proto: Annotated[str | None, typer.Option(metavar="P", help="A network to train from scratch.")] = None,
    from_model: Annotated[str | None, typer.Option("--from", metavar="MODEL", help="A model to adapt.")] = None,
    ali: Annotated[Path | None, typer.Option(metavar="DIR", help="Alignments; by default in --data.")] = None,
    cv_ali: Annotated[Path | None, typer.Option(metavar="DIR", help="Alignments; by default in --cv.")] = None,
    transition_model: TransitionModel = None,
    feature_transform: Annotated[
        str | None, typer.Option(metavar="F", help="By default the one beside --from, or one made from the data.")
    ] = None,
    rule: Annotated[Rule, typer.Option(help="kaldi is Kaldi's update and its halving schedule.")] = Rule.DEFAULT,
    momentum: Annotated[float, typer.Option(help="For --rule kaldi.")] = 0.0,
    l1_penalty: Annotated[float, typer.Option(help="For --rule kaldi.")] = 0.0,
    l2_penalty: Annotated[float, typer.Option(help="For --rule kaldi.")] = 0.0,
    tokens: Annotated[Path | None, typer.Option(metavar="F", help="For --ctc: the tokens, the blank first.")] = None,
    units: Annotated[
        Literal["words", "characters"] | None, typer.Option(help="For --ctc: by default words if there are only few.")
    ] = None,
    frame_skip: Annotated[int | None, typer.Option(min=1, help="For --ctc: frames to a step of the network.")] = None,
    fbank_config: FbankConfig = None,
    cmvn: Cmvn = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Frames in a step.")] = None,
    allow_pipes: options.AllowPipes = False,
    json: options.Json = False,
    **run_options: Any,
) -> None:
    """Train a model from data folders. The same command again continues the run."""
    if (proto and from_model) or not (proto or from_model or ctc):
        raise typer.BadParameter("give either --proto or --from; --ctc needs neither")
    if not (cv or ctc):
        raise typer.BadParameter("give --cv; only --ctc can do without")
    with training_command(json) as output:
        from netwright.cli.progress import showing_progress

        with showing_progress(output, "frame", "word error rate" if ctc else "frame error") as listener:
            result = speech.train(
                data,
                cv,
                output_path,
                ctc=ctc,
                proto=proto,
                from_model=from_model,
                ali=ali,
                cv_ali=cv_ali,
                transition_model=transition_model,
                feature_transform=feature_transform,
                rule=rule.value,
                momentum=momentum,
                l1_penalty=l1_penalty,
                l2_penalty=l2_penalty,
                tokens=tokens,
                units=units,
                frame_skip=frame_skip,
                fbank_config=fbank_config,
                cmvn=cmvn,
                batch_size=batch_size,
                allow_pipes=allow_pipes,
                listener=listener,
                **run_options,
            )
        score = ""
        if result.cv_loss is not None:
            rate = f"WER {result.cv_error_rate:.2%}" if ctc else f"frame accuracy {result.cv_frame_accuracy:.2%}"
            score = f": cv loss {result.cv_loss:.4f}, {rate}"
        wrote = f"Wrote {result.output}{score}" if result.output else f"Left {output_path} as it was"
        speed = f"Trained on {counted(result.frames_seen, 'frame')} at {result.frames_per_second:,.0f} a second"
        conclude(output, result, wrote, speed)


@app.command()
def forward(
    model: Model,
    data: Data,
    table: Annotated[str, typer.Option("--output", "-o", metavar="WSPECIFIER", help="Such as ark:out.ark.")],
    feature_transform: Transform = None,
    class_frame_counts: Counts = None,
    fbank_config: FbankConfig = None,
    cmvn: Cmvn = None,
    chunk: Chunk = None,
    posteriors: Annotated[bool, typer.Option("--posteriors", help="Write probabilities instead.")] = False,
    allow_pipes: options.AllowPipes = False,
    device: options.Device = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write each utterance's log-likelihoods."""
    is_quiet = _takes_stdout(table.split(":", 1)[-1] or "-", json)
    with command(json) as output:
        result = speech.forward(
            model,
            data,
            table,
            feature_transform=feature_transform,
            class_frame_counts=class_frame_counts,
            fbank_config=fbank_config,
            cmvn=cmvn,
            chunk=chunk,
            posteriors=posteriors,
            allow_pipes=allow_pipes,
            device=device,
            threads=threads,
            overwrite=overwrite,
        )
        output.take(result)
        output.silent = is_quiet
        output.line(f"Wrote {counted(result.utterances, 'utterance')} to {table}")


@app.command()
def decode(
    model: Model,
    data: Data,
    graph: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder with HCLG.fst and words.txt; a CTC model needs none.")
    ] = None,
    output_path: Annotated[
        str | None, typer.Option("--output", "-o", metavar="F", help="For the words or detections; by default stdout.")
    ] = None,
    keywords: Annotated[Path | None, typer.Option(metavar="F", help="Words or phrases to find, one on a line.")] = None,
    threshold: Annotated[float, typer.Option(help="The lowest score of a detection, between 0 and 1.")] = 0.4,
    tokens: Annotated[Path | None, typer.Option(metavar="F", help="By default those beside the model.")] = None,
    feature_transform: Transform = None,
    class_frame_counts: Counts = None,
    transition_model: TransitionModel = None,
    fbank_config: FbankConfig = None,
    cmvn: Cmvn = None,
    chunk: Chunk = None,
    acoustic_scale: Annotated[float, typer.Option(help="The weight of the model against the graph.")] = 0.1,
    beam: Annotated[float, typer.Option(help="Wider is slower and more exact.")] = 13.0,
    max_active: Annotated[int, typer.Option(help="The most states that are followed at once.")] = 7000,
    allow_pipes: options.AllowPipes = False,
    device: options.Device = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Recognise words or find keywords, and measure the WER if the data has a `text`."""
    is_quiet = bool(output_path and _takes_stdout(output_path, json))
    with command(json) as output:
        result = speech.decode(
            model,
            data,
            graph,
            output_path,
            keywords=keywords,
            threshold=threshold,
            tokens=tokens,
            listener=None if output_path else output.line,
            feature_transform=feature_transform,
            class_frame_counts=class_frame_counts,
            transition_model=transition_model,
            fbank_config=fbank_config,
            cmvn=cmvn,
            chunk=chunk,
            acoustic_scale=acoustic_scale,
            beam=beam,
            max_active=max_active,
            allow_pipes=allow_pipes,
            device=device,
            threads=threads,
            overwrite=overwrite,
        )
        output.take(result)
        output.silent = is_quiet
        for name in ("detections", "keywords"):
            output.values[name] = output.values[name] and [asdict(entry) for entry in output.values[name]]
        done = counted(result.utterances, "utterance")
        if result.detections is not None:
            done = f"{counted(len(result.detections), 'detection')} in {done}"
        score = "" if result.wer is None else f": WER {result.wer:.2%} ({result.errors:,} of {result.words:,} words)"
        _summarise(output, output_path, f"Wrote {done} to {output_path or 'stdout'}{score}")
        for own in result.keywords or ():
            found = f"found in {own.found:,} of its {counted(own.spoken, 'utterance')}"
            _summarise(
                output, output_path, f"{own.keyword}: {found}, and in {own.false_alarms:,} of the {own.others:,} others"
            )


@app.command()
def segment(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="FunASR's FSMN voice detector, or its folder.")],
    audio: Annotated[
        list[str], typer.Argument(metavar="AUDIO...", help="Recordings, wav.scp files or data folders; - is stdin.")
    ],
    output_path: Annotated[
        str | None, typer.Option("--output", "-o", metavar="F", help="For Kaldi's `segments`; by default stdout.")
    ] = None,
    max_silence: Annotated[
        float | None, typer.Option(metavar="S", help="Seconds of silence that end a segment; by default the model's.")
    ] = None,
    max_length: Annotated[
        float | None, typer.Option(metavar="S", help="Seconds after which a segment is cut; by default the model's.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The probability from which a frame is speech; by default the model's.")
    ] = None,
    chunk: Chunk = None,
    allow_pipes: options.AllowPipes = False,
    device: options.Device = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Find the speech in recordings of any length and rate."""
    is_quiet = bool(output_path and _takes_stdout(output_path, json))
    with command(json) as output:
        result = speech.segment(
            model,
            audio,
            output_path,
            max_silence=max_silence,
            max_length=max_length,
            threshold=threshold,
            chunk=chunk,
            allow_pipes=allow_pipes,
            device=device,
            threads=threads,
            overwrite=overwrite,
            listener=None if output_path else lambda found: output.line(str(found)),
        )
        output.take(result)
        output.silent = is_quiet
        output.values["segments"] = [asdict(found) for found in result.segments]
        spoken = sum(found.end - found.start for found in result.segments)
        share = f"{spoken:,.1f} of {result.seconds:,.1f} seconds are speech"
        _summarise(
            output,
            output_path,
            f"Wrote {counted(len(result.segments), 'segment')} to {output_path or 'stdout'}: {share}",
        )


def _summarise(output: Output, output_path: str | None, line: str) -> None:
    """Results on stdout stay fit for another program to read."""
    if output_path or output.wants_json:
        output.line(line)
    else:
        to_stderr(printable(line))


def _takes_stdout(name: str, wants_json: bool) -> bool:
    """Nothing else may then be printed there."""
    from netwright.formats.kaldi.channels import is_output_command

    takes = name.rpartition(",")[2] in ("-", "/dev/stdout")
    if takes and wants_json:
        raise typer.BadParameter("--json and --output cannot both go to stdout")
    return takes or (is_output_command(name) and not wants_json)
