"""What `netwright.load` gives for an nnet1 model."""

from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from netwright.diagnostics.findings import Pathish
from netwright.graph.model import Array
from netwright.speech.model_files import ModelFiles
from netwright.speech.scoring import Scorer, Stream

if TYPE_CHECKING:
    from torch import nn


class AcousticModel:
    """With the feature transform and class counts that lie beside it. It takes features after CMVN."""

    def __init__(self, path: Pathish, *, device: str = "auto", threads: int | None = None) -> None:
        files = ModelFiles.read(Path(path))
        self._scorer = Scorer(files.likelihoods, files.transform, device, threads)

    def log_likelihoods(self, features: ArrayLike) -> Array:
        """(frames, features) to (frames, classes): the logits, less the log priors."""
        return self._scorer.scores(features)

    def stream(self) -> Stream:
        """The same for live audio: `push` each chunk, and `finish` the utterance."""
        return self._scorer.stream()

    def to_torch(self) -> "nn.Module":
        """In evaluation mode, on (batch, frames, features). For a padded batch, pass the lengths as `frames=[...]`."""
        from netwright.engines.torch.module import GraphModule

        return GraphModule(self._scorer.lowered.graph, self._scorer.lowered.weights).eval()
