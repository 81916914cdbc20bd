"""What `netwright.load` gives for a sampleNMT folder."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, overload

from netwright.diagnostics.findings import Finding, Pathish
from netwright.engines.devices import require_options
from netwright.formats.nmt.lowering import forced_graph
from netwright.formats.nmt.names import Generation
from netwright.graph.hosting import pruned
from netwright.translation.load import load_model
from netwright.translation.search import Search
from netwright.translation.translator import InputOptions, Translator

if TYPE_CHECKING:
    from torch import nn


class TranslationModel:
    """`findings` are the warnings from opening it, and then those about the text of the last call."""

    def __init__(
        self,
        path: Pathish,
        *,
        generation: Generation | None = None,
        trust_vocabulary: bool = False,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        require_options(device, threads)
        self._loaded, self._machine = load_model(path, generation, trust_vocabulary), (device, threads)
        self._last: tuple[tuple[Search, bool], Translator] | None = None
        self.findings: list[Finding] = list(self._loaded.findings)

    @overload
    def translate(self, text: str, *, beam: int = ..., length_penalty: float = ..., int8: bool = ...) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def translate(
        self, text: Iterable[str], *, beam: int = ..., length_penalty: float = ..., int8: bool = ...
    ) -> list[str]: ...

    def translate(
        self, text: str | Iterable[str], *, beam: int = 5, length_penalty: float = 0.0, int8: bool = False
    ) -> str | list[str]:
        """A text with a sentence on each line, or a list of sentences."""
        options = Search(beam, length_penalty=length_penalty), int8
        if not self._last or self._last[0] != options:
            self._last = options, Translator(self._loaded, options[0], *self._machine, int8)
        self.findings = list(self._loaded.findings)
        lines = text.split("\n") if isinstance(text, str) else text
        translations = self._last[1].translations(lines, InputOptions(), "the text", self.findings.append)
        results = [translation.text for translation in translations]
        return "\n".join(results) if isinstance(text, str) else results

    def to_torch(self) -> "nn.Module":
        """In evaluation mode, from the source's ids and the target's, `<s>` first, to each next word's logits.

        For a padded batch, pass the source's lengths as `source=[...]`.
        """
        from netwright.engines.torch.module import GraphModule

        network = self._loaded.folder.network
        graph = forced_graph(network.sizes, self._loaded.generation)
        return GraphModule(pruned(graph, graph.outputs[:1]), network.weights()).eval()
