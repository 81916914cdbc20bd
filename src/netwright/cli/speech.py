"""`netwright speech ...`. A job is imported only when its command runs."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from netwright import speech
from netwright.cli import options
from netwright.cli.output import command
from netwright.cli.training import conclude, training_command, with_run_options
from netwright.diagnostics.findings import counted

app = typer.Typer(help="Train and run Kaldi's nnet1 and FSMN acoustic models.", no_args_is_help=True)

Model = Annotated[str, typer.Argument(metavar="MODEL", help="An nnet1 model, or a folder with a final.nnet.")]
Data = Annotated[str, typer.Option(metavar="DIR", help="A data folder, or a table of prepared features.")]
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
    cv: Annotated[Path, typer.Option(metavar="DIR", help="The data folder that chooses the best model.")],
    output_path: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="For final.nnet and its files.")],
    proto: Annotated[str | None, typer.Option(metavar="P", help="A network to train from scratch.")] = None,
    from_model: Annotated[str | None, typer.Option("--from", metavar="NNET", help="A model to adapt.")] = None,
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
    batch_size: Annotated[int | None, typer.Option(min=1, help="Frames in a step.")] = None,
    allow_pipes: options.AllowPipes = False,
    json: options.Json = False,
    **run_options: Any,
) -> None:
    """Train a model from data folders. The same command again continues the run."""
    if (proto is None) == (from_model is None):
        raise typer.BadParameter("give either --proto or --from")
    with training_command(json) as output:
        from netwright.cli.progress import showing_progress

        with showing_progress(output, "frame", "frame error") as listener:
            result = speech.train(
                data,
                cv,
                output_path,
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
                batch_size=batch_size,
                allow_pipes=allow_pipes,
                listener=listener,
                **run_options,
            )
        loss, accuracy = result.cv_loss, result.cv_frame_accuracy
        score = "" if loss is None else f": cv loss {loss:.4f}, frame accuracy {accuracy:.2%}"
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
    graph: Annotated[Path, typer.Option(metavar="DIR", help="A folder with HCLG.fst and words.txt.")],
    output_path: Annotated[str, typer.Option("--output", "-o", metavar="F", help="For each utterance's words.")],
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
    """Recognise words, and measure the WER if the data has a `text`."""
    is_quiet = _takes_stdout(output_path, json)
    with command(json) as output:
        result = speech.decode(
            model,
            data,
            graph,
            output_path,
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
        score = "" if result.wer is None else f": WER {result.wer:.2%} ({result.errors:,} of {result.words:,} words)"
        output.line(f"Wrote {counted(result.utterances, 'utterance')} to {output_path}{score}")


def _takes_stdout(name: str, wants_json: bool) -> bool:
    """Nothing else may then be printed there."""
    from netwright.formats.kaldi.channels import is_output_command

    takes = name.rpartition(",")[2] in ("-", "/dev/stdout")
    if takes and wants_json:
        raise typer.BadParameter("--json and --output cannot both go to stdout")
    return takes or (is_output_command(name) and not wants_json)
