"""`export` for a sampleNMT folder: the encoder and one step of the decoder, for a search of the user's own."""

from dataclasses import asdict
from pathlib import Path

from netwright.diagnostics.findings import Finding, Pathish, failure
from netwright.engines.onnx.emission import serialised
from netwright.files.atomic import write_bytes
from netwright.formats.nmt.lowering import SOURCE, WORDS, encoder_graph, state_names, step_graph
from netwright.formats.nmt.names import Generation
from netwright.translation.load import open_model


def export_model(
    model: Pathish, output: Path, generation: Generation | None = None, trust_vocabulary: bool = False
) -> list[Finding]:
    """The encoder's results have the names of the step's inputs."""
    if output.exists() and not output.is_dir():
        raise failure(output, None, "is a file, but a translation model is two files in a folder", "Name a folder.")
    opened = open_model(model, generation, trust_vocabulary)
    folder, network = opened.folder, opened.folder.network
    weights, state = network.weights(), state_names(network.sizes)
    facts = {"toolkit": "sampleNMT", "generation": opened.generation, "preparation": asdict(opened.steps)}
    parts = {
        "encoder": (encoder_graph(network.sizes), ["keys", "memory", *state], {"merges": folder.merges}),
        "step": (
            step_graph(network.sizes, opened.generation),
            ["log_probabilities", "attention_weights", *(f"next_{name}" for name in state)],
            {},
        ),
    }
    for (name, (graph, results, more)), vocabulary in zip(parts.items(), folder.vocabularies, strict=True):
        own = {**facts, **more, "vocabulary": vocabulary.tokens}
        write_bytes(output / f"{name}.onnx", serialised(graph, weights, results, own, (SOURCE, WORDS)))
    return list(opened.findings)
