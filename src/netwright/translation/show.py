"""`show` for a sampleNMT folder: the sample's twelve components."""

from collections import Counter

from netwright.diagnostics.findings import Pathish
from netwright.formats.nmt.lowering import COMPONENTS, SOURCE, TARGET
from netwright.formats.nmt.names import Generation
from netwright.formats.nmt.network import Network, Sizes
from netwright.graph.sizes import Free, Shape
from netwright.graph.summary import Description, LayerSummary
from netwright.translation.load import load_model

_TOKENS = 25
_SOURCES = {"Output Embedder": (), "Encoder": (2,), "Decoder": (3, 4), "Alignment": (4, 5), "Attention": (5, 7)}


def component_info(sizes: Sizes, beam: int = 5, writer: str = "Text Writer") -> dict[str, str]:
    """In the sample's own words, which scripts may read."""
    units, lstm = sizes.units, f"num layers = {sizes.layers}, num units = {sizes.units}"
    descriptions = (
        f"Text Reader, vocabulary size = {sizes.source_words}",
        f"SLP Embedder, num inputs = {sizes.source_words}, num outputs = {units}",
        f"SLP Embedder, num inputs = {sizes.target_words}, num outputs = {units}",
        f"LSTM Encoder, {lstm}",
        f"LSTM Decoder, {lstm}",
        f"Multiplicative Alignment, source states size = {units}, attention keys size = {units}",
        "Ragged softmax + Batch GEMM",
        f"SLP Attention, num inputs = {2 * units}, num outputs = {units}",
        f"SLP Projection, num inputs = {units}, num outputs = {sizes.target_words}",
        "Softmax Likelihood",
        f"Beam Search Policy, beam = {beam}",
        writer,
    )
    return dict(zip(COMPONENTS, descriptions, strict=True))


def describe_model(model: Pathish, generation: Generation | None = None, trust_vocabulary: bool = False) -> Description:
    """A vocabulary in the wrong order is only a warning here, whether or not it is trusted."""
    loaded = load_model(model, generation, trust_vocabulary=True)
    sizes, steps = loaded.folder.network.sizes, loaded.steps
    preparation = [
        *([f"Moses' tokeniser for {' and '.join(steps.languages)}"] if steps.languages else []),
        *["lower case"] * steps.lowercase,
        *["BPE"] * steps.bpe,
    ]
    facts = {
        "generation": f"{loaded.generation}, {'with' if loaded.generation == 'v6' else 'without'} the attention's tanh",
        "network": f"{sizes.layers} x {sizes.units} units",
        **{
            f"{side} vocabulary": f"{len(vocabulary):,} tokens, md5 {vocabulary.md5}"
            for side, vocabulary in zip((SOURCE, TARGET), loaded.folder.vocabularies, strict=True)
        },
        "preparation": ", ".join(preparation) or "none recorded: it takes prepared text",
        "cost": f"for {_TOKENS} tokens on each side and one beam",
    }
    return Description(facts, _components(loaded.folder.network), loaded.findings)


def _components(network: Network) -> list[LayerSummary]:
    sizes, parts = network.sizes, Counter({part: blob.payload.size for part, blob in network.blobs.items()})
    source, target, units, words = Free(SOURCE), Free(TARGET), sizes.units, sizes.target_words
    biases, attending = 8 * units * sizes.layers, _TOKENS * units
    # Each one's result, its file, and its multiplications for a token.
    rows: tuple[tuple[Shape, str, int], ...] = (
        ((source,), "", 0),
        ((source, units), "encembed", 0),
        ((target, units), "decembed", 0),
        ((source, units), "encrnn", parts["encrnn"] - biases),
        ((target, units), "decrnn", parts["decrnn"] - biases),
        ((target, source), "decmem", parts["decmem"] + attending),
        ((target, units), "", attending),
        ((target, units), "decatt", parts["decatt"]),
        ((target, words), "decproj", parts["decproj"]),
        ((target, words), "", 0),
        ((target,), "", 0),
        ((target,), "", 0),
    )
    kinds = (info.partition(",")[0] for info in component_info(sizes).values())
    return [
        LayerSummary(str(number), name, shape, parts[part], _TOKENS * cost, _sources(name), kind)
        for number, (name, kind, (shape, part, cost)) in enumerate(zip(COMPONENTS, kinds, rows, strict=True), 1)
    ]


def _sources(name: str) -> tuple[str, ...] | None:
    return tuple(map(str, _SOURCES[name])) if name in _SOURCES else None
