"""What decides a solver's results. A change to the training makes another run; a change to the tests does not."""

import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from google.protobuf import text_format

from netwright.files.reading import read_bytes
from netwright.formats.caffe.blobs import MAX_MESSAGE_BYTES
from netwright.vision.network import Network
from netwright.vision.solver_setup import SolverSetup

# The solver's fields that decide the weights. The others may change while a run goes on.
_DECIDING = (
    "base_lr", "lr_policy", "gamma", "power", "stepsize", "stepvalue", "momentum", "momentum2", "rms_decay", "delta",
    "weight_decay", "regularization_type", "clip_gradients", "iter_size",
)  # fmt: skip


@dataclass(frozen=True)
class Fingerprint:
    """`settings` and `data` are in every run's description. A run of the first release has no `details`."""

    settings: dict[str, Any]
    data: dict[str, str]
    details: dict[str, str]
    tests: str

    @classmethod
    def of(cls, setup: SolverSetup) -> "Fingerprint":
        data = setup.validations[0]
        exact_numbers = [str(getattr(setup.solver.message, name)) for name in _DECIDING]
        details = {
            "the checksum of the samples' sizes and uncropped images": _checksum(data.layout),
            "the checksum of the net's mean files, matrices and Python code": _support_checksum(setup.train),
            "the checksum of the solver's exact numbers": _checksum(exact_numbers),
        }
        return cls(_settings(setup), {"training data": data.fingerprint}, details, _tests(setup))

    def changed_details(self, description: dict[str, Any]) -> list[str]:
        """Only if the settings and data are the same, since a change to those can be named more exactly."""
        if not self._has_same_outline(description):
            return []
        return [name for name, now in self.details.items() if description["resolved"].get(name, now) != now]

    def has_same_training(self, description: dict[str, Any]) -> bool:
        return self._has_same_outline(description) and not self.changed_details(description)

    def _has_same_outline(self, description: dict[str, Any]) -> bool:
        return description["settings"] == self.settings and self.data.items() <= description["data"].items()


def _settings(setup: SolverSetup) -> dict[str, Any]:
    values = {name: getattr(setup.solver.message, name) for name in _DECIDING}
    shown = {name: f"{value:g}" if isinstance(value, float) else str(value) for name, value in values.items()}
    arrays = (*setup.loaded.values(), *(setup.resumed.history if setup.resumed else ()))
    return {
        **{f"the solver's {name}": value for name, value in {"type": setup.solver.type, **shown}.items()},
        "the seed": setup.seed,
        "the first iteration": setup.first_iteration,
        "the checksum of the net": _net_checksum(setup.train),
        "the checksum of the first weights": _checksum(array.tobytes() for array in arrays) if setup.loaded else None,
    }


def _tests(setup: SolverSetup) -> str:
    message = setup.solver.message
    parts = [list(message.test_iter), message.test_interval, message.test_initialization]
    for test, data in zip(setup.tests, setup.validations[1:], strict=True):
        network = test.network
        parts += [network.state.phase, _net_checksum(network), _support_checksum(network), data.fingerprint]
        parts += [data.layout, *(array.tobytes() for array in test.unshared.values())]
        if any(network.python_layer(layer.definition) for layer in network.first.layers if not layer.bottoms):
            parts.append(secrets.token_hex())  # what a data layer in Python reads cannot be compared
    return _checksum(parts) if setup.tests else ""


def _net_checksum(network: Network) -> str:
    return _checksum(text_format.MessageToString(layer.definition.message).encode() for layer in network.first.layers)


def _support_checksum(network: Network) -> str:
    """Also of the settings of plugins' layers, which are not in their messages."""
    blocks = [block.plain() for layer in network.first.layers for block in layer.definition.foreign.values()]
    return _checksum([blocks, *(read_bytes(path, MAX_MESSAGE_BYTES) for path in network.support_files())])


def _checksum(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else f"{part!r};".encode())
    return digest.hexdigest()[:8]
