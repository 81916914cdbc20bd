"""`netwright nmt ...`. A job is imported only when its command runs."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from netwright import translation
from netwright.cli import options
from netwright.cli.output import command
from netwright.cli.streams import to_stdout
from netwright.cli.training import conclude, training_command, with_run_options
from netwright.diagnostics.findings import counted
from netwright.formats.nmt.names import Generation

app = typer.Typer(help="Train and run the translation model of TensorRT's sampleNMT.", no_args_is_help=True)

GenerationOption = Annotated[
    Generation | None, typer.Option("--generation", help="v6 has a tanh on the attention, and v4 has none.")
]
TrustVocabulary = Annotated[
    bool, typer.Option("--trust-vocabulary", help="Go on though a vocabulary seems to be in the wrong order.")
]


@app.command()
@with_run_options()
def train(
    source: Annotated[Path, typer.Option(metavar="F", help="Sentences, one on each line; .gz too.", readable=False)],
    target: Annotated[Path, typer.Option(metavar="F", help="Their translations, line for line.", readable=False)],
    output_path: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The sample's data_dir to write.")],
    valid_source: Annotated[
        Path | None, typer.Option(metavar="F", help="Sentences to validate on; else 2% are held out.", readable=False)
    ] = None,
    valid_target: Annotated[Path | None, typer.Option(metavar="F", help="Their translations.", readable=False)] = None,
    from_model: Annotated[Path | None, typer.Option("--from", metavar="DIR", help="A model to train on.")] = None,
    trust_vocabulary: TrustVocabulary = False,
    generation: GenerationOption = None,
    units: Annotated[int | None, typer.Option(min=1, help="The width; by default 256, or 512 for much text.")] = None,
    layers: Annotated[int | None, typer.Option(min=1, help="The depth; by default 1, or 2 for much text.")] = None,
    tokenise: Annotated[
        str | None,
        typer.Option(
            "--tokenise", "--tokenize", metavar="de,en", help="Raw text's languages; by default as the files are named."
        ),
    ] = None,
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Make all text lower case.")] = False,
    bpe: Annotated[
        int | None, typer.Option(min=0, help="Merges to learn, or 0; raw text gets some by default.")
    ] = None,
    prepared: Annotated[bool, typer.Option("--prepared", help="Take the text as it is, even if it looks raw.")] = False,
    vocabulary_size: Annotated[int | None, typer.Option(min=4, help="Tokens of each language; at most 50,000.")] = None,
    min_count: Annotated[int | None, typer.Option(min=1, help="Rarer words are <unk>; 2, or 1 with BPE.")] = None,
    max_length: Annotated[int | None, typer.Option(min=1, help="Skip pairs with more tokens a side; 100.")] = None,
    batch_tokens: Annotated[int | None, typer.Option(min=1, help="Target tokens in a step.")] = None,
    dropout: Annotated[float | None, typer.Option(min=0, help="By default it rises as the text repeats.")] = None,
    label_smoothing: Annotated[float | None, typer.Option(min=0, help="By default 0.1.")] = None,
    json: options.Json = False,
    **run_options: Any,
) -> None:
    """Train a model on parallel text. The same command again continues the run."""
    with training_command(json) as output:
        from netwright.cli.progress import showing_progress

        with showing_progress(output, "sentence", "BLEU", ".2f") as listener:
            result = translation.train(
                source,
                target,
                valid_source,
                valid_target,
                output_path,
                from_model=from_model,
                trust_vocabulary=trust_vocabulary,
                generation=generation,
                units=units,
                layers=layers,
                vocabulary_size=vocabulary_size,
                min_count=min_count,
                bpe=bpe,
                tokenise=tokenise,
                lowercase=lowercase,
                prepared=prepared,
                max_length=max_length,
                batch_tokens=batch_tokens,
                dropout=dropout,
                label_smoothing=label_smoothing,
                listener=listener,
                **run_options,
            )
        loss, bleu = result.valid_loss, result.valid_bleu
        figures = "" if loss is None else f": validation BLEU {bleu:.2f} (greedy), loss {loss:.4f}"
        wrote = f"Wrote {result.output}{figures}" if result.output else f"Left {output_path} as it was"
        speed = f"Trained on {counted(result.tokens_seen, 'token')} at {result.tokens_per_second:,.0f} a second"
        conclude(output, result, wrote, speed)


@app.command()
def translate(
    model: Annotated[Path, typer.Argument(metavar="DIR", help="The sample's data_dir.", readable=False)],
    input_path: Annotated[
        str, typer.Option("--input", "-i", metavar="F", help="One sentence on each line; by default stdin.")
    ] = "-",
    output_path: Annotated[str, typer.Option("--output", "-o", metavar="F", help="By default stdout.")] = "-",
    beam: Annotated[int, typer.Option(min=1, help="The search's width.")] = 5,
    int8: Annotated[bool, typer.Option("--int8", help="Multiply in 8-bit integers, which is faster.")] = False,
    n_best: Annotated[int | None, typer.Option(min=1, help="List this many translations, with scores.")] = None,
    length_penalty: Annotated[float, typer.Option(min=0, help="Above 0 favours longer translations; try 1.")] = 0.0,
    min_length: Annotated[int, typer.Option(min=0, help="The fewest tokens of a translation, with </s>.")] = 0,
    max_length: Annotated[int | None, typer.Option(min=1, help="The most; never over twice the source's.")] = None,
    max_input_length: Annotated[int, typer.Option(min=1, help="Longer sentences are cut, and reported.")] = 150,
    prepared: Annotated[
        bool, typer.Option("--prepared", help="Neither prepare the input nor detokenise the output.")
    ] = False,
    read_ahead: Annotated[int | None, typer.Option(min=1, help="Lines to sort; 1 answers each at once.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="The most sentences in a batch.")] = None,
    generation: GenerationOption = None,
    trust_vocabulary: TrustVocabulary = False,
    device: options.Device = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Translate text by beam search."""
    with command(json) as output:
        # Only a terminal needs to be spared a vocabulary's control characters.
        write = output.line if json or sys.stdout.isatty() else to_stdout
        result = translation.translate(
            model,
            None if input_path == "-" else input_path,
            write if output_path == "-" else output_path,
            beam=beam,
            n_best=n_best,
            length_penalty=length_penalty,
            min_length=min_length,
            max_length=max_length,
            max_input_length=max_input_length,
            prepared=prepared,
            read_ahead=read_ahead,
            batch_size=batch_size,
            generation=generation,
            trust_vocabulary=trust_vocabulary,
            int8=int8,
            device=device,
            threads=threads,
            overwrite=overwrite,
            listener=lambda finding: output.report([finding]),
        )
        output.take(result)
        if output_path != "-":
            output.values["output"] = output_path
            output.line(f"Wrote {output_path}: {counted(result.sentences, 'sentence')} in {result.seconds:.1f} s")


@app.command()
def score(
    hypotheses: Annotated[Path, typer.Argument(metavar="HYP", help="The translations.", readable=False)],
    reference: Annotated[Path, typer.Argument(metavar="REF", help="What they should be.", readable=False)],
    json: options.Json = False,
) -> None:
    """Score translations with the sample's BLEU: no tokeniser and no smoothing."""
    with command(json) as output:
        result = translation.score(hypotheses, reference)
        output.take(result)
        precisions = " / ".join(f"{share:.1f}" for share in result.precisions)
        output.line(f"BLEU {result.bleu:.4f} on {counted(result.sentences, 'sentence')}")
        output.line(f"1- to 4-grams {precisions}, brevity penalty {result.brevity_penalty:.3f}")
