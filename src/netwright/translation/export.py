"""`export` for a sampleNMT folder: the encoder and one step of the decoder, for a search of the user's own."""

from dataclasses import asdict

from netwright.diagnostics.findings import Finding, Pathish
from netwright.engines.onnx.emission import exported
from netwright.formats.nmt.lowering import SOURCE, WORDS, encoder_graph, state_names, step_graph
from netwright.formats.nmt.names import Generation
from netwright.translation.load import load_model


def export_model(
    model: Pathish, generation: Generation | None = None, trust_vocabulary: bool = False
) -> tuple[list[bytes], list[Finding]]:
    """The encoder's results have the names of the step's inputs."""
    loaded = load_model(model, generation, trust_vocabulary)
    folder, network = loaded.folder, loaded.folder.network
    weights, state = network.weights(), state_names(network.sizes)
    facts = {"toolkit": "sampleNMT", "generation": loaded.generation, "preparation": asdict(loaded.steps)}
    source, target = folder.vocabularies
    encoder = exported(
        encoder_graph(network.sizes),
        weights,
        ["keys", "memory", *state],
        {**facts, "merges": folder.merges, "vocabulary": source.tokens},
        (SOURCE, WORDS),
    )
    step = exported(
        step_graph(network.sizes, loaded.generation),
        weights,
        ["log_probabilities", "attention_weights", *(f"next_{name}" for name in state)],
        {**facts, "vocabulary": target.tokens},
        (SOURCE, WORDS),
    )
    return [encoder, step], list(loaded.findings)
