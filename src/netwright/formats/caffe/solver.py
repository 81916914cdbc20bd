"""A solver's prototxt: its nets, its checks and its learning rate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, Severity, failure, has_errors
from netwright.diagnostics.suggestions import did_you_mean
from netwright.formats.caffe.definition import NetDefinition, State, net_from, read_net
from netwright.formats.caffe.paths import exists, is_folder, missing_file_advice
from netwright.formats.caffe.schema import MESSAGES, TEST, TRAIN, Message, choice
from netwright.formats.caffe.text import Entry, fill, read_entries

TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
POLICIES = ("fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid")
_TRAIN_NETS = ("net", "net_param", "train_net", "train_net_param")
_INLINE_NETS = ("net_param", "train_net_param", "test_net_param")
_MOST_PASSES = 1_000_000
# The field, the message and the advice.
_Fault = tuple[str, str, str]


@dataclass(frozen=True)
class Solver:
    path: Path
    message: Message
    entry: Entry

    @property
    def type(self) -> str:
        return TYPES[self.message.solver_type] if self.message.HasField("solver_type") else self.message.type

    @property
    def prefix(self) -> str:
        """Of snapshots. Without one, or for a folder, they are named after this file."""
        prefix = self.message.snapshot_prefix
        if not prefix:
            return str(self.path.with_suffix(""))
        return str(Path(prefix) / self.path.stem) if is_folder(prefix) else prefix

    @property
    def writes_hdf5(self) -> bool:
        return choice(self.message, "snapshot_format") == "HDF5"

    @property
    def asks_for_gpu(self) -> bool:
        return self.message.HasField("solver_mode") and choice(self.message, "solver_mode") == "GPU"

    @property
    def device(self) -> str:
        """A GPU that is asked for but not there is no reason to refuse."""
        return "cpu" if choice(self.message, "solver_mode") == "CPU" else "auto"

    @property
    def histories(self) -> int:
        """How many values the update keeps for each weight."""
        return 2 if self.type in ("Adam", "AdaDelta") else 1

    def snapshot_paths(self, iteration: int) -> tuple[Path, Path]:
        """Of the weights and of the solver's state."""
        stem, ending = f"{self.prefix}_iter_{iteration}", ".h5" * self.writes_hdf5
        return Path(f"{stem}.caffemodel{ending}"), Path(f"{stem}.solverstate{ending}")

    def snapshots_at(self, iteration: int) -> bool:
        return bool(self.message.snapshot) and not iteration % self.message.snapshot

    def tests_at(self, iteration: int) -> bool:
        if not any(self.message.test_iter) or iteration % self.message.test_interval:
            return False
        return iteration > 0 or self.message.test_initialization

    def current_step(self, iteration: int) -> int:
        """How often the rate has stepped down."""
        if self.message.lr_policy == "step":
            return iteration // self.message.stepsize
        return sum(iteration >= step for step in self.message.stepvalue) * (self.message.lr_policy == "multistep")

    def rate(self, iteration: int) -> float:
        settings = self.message
        try:
            match settings.lr_policy:
                case "step" | "multistep":
                    factor = settings.gamma ** self.current_step(iteration)
                case "exp":
                    factor = settings.gamma**iteration
                case "inv":
                    factor = (1 + settings.gamma * iteration) ** -settings.power
                case "poly":
                    factor = max(1 - iteration / max(settings.max_iter, 1), 0.0) ** settings.power
                case "sigmoid":
                    factor = (1 + math.tanh(settings.gamma * (iteration - settings.stepsize) / 2)) / 2
                case _:
                    factor = 1.0
        except (OverflowError, ZeroDivisionError):
            factor = math.inf
        return settings.base_lr * factor

    def finding(self, severity: Severity, field: str, message: str, advice: str) -> Finding:
        position = self.entry.find(field).position if self.entry.all(field) else None
        return Finding(severity, str(self.path), position, message, advice)

    def nets(self, stages: tuple[str, ...] = (), level: int | None = None) -> list[tuple[NetDefinition, State]]:
        """The training net, then the test nets. `stages` and `level` are the command line's, for the first."""
        settings = self.message
        (source,) = (entry for name in _TRAIN_NETS for entry in self.entry.all(name))
        net = self._net(source)
        state = State(TRAIN).merged(net.message.state).merged(settings.train_state)
        found = [(net, State(state.phase, (*state.stages, *stages), state.level if level is None else level))]
        tested = [self._net(entry) for name in ("test_net_param", "test_net") for entry in self.entry.all(name)]
        for index, test_net in enumerate(tested + [net] * (len(settings.test_iter) - len(tested))):
            state = State(TEST).merged(test_net.message.state)
            found.append((test_net, state.merged(settings.test_state[index]) if settings.test_state else state))
        return found

    def _net(self, entry: Entry) -> NetDefinition:
        if entry.value is None:
            return net_from(entry, self.path)
        if not exists(entry.value):
            advice = missing_file_advice(entry.value, self.path)
            raise failure(self.path, entry.position, f"names the net {entry.value}, which is not there", advice)
        return read_net(Path(entry.value))


def is_solver(root: Entry) -> bool:
    names = {entry.name for entry in root.children}
    net, solver = (set(MESSAGES[kind].DESCRIPTOR.fields_by_name) for kind in ("NetParameter", "SolverParameter"))
    return len(names & solver) > len(names & net)


def read_solver(path: Path) -> tuple[Solver, list[Finding]]:
    """With its warnings. Errors are raised."""
    root, findings = read_entries(path), list[Finding]()
    if root.children and not is_solver(root) and (root.all("layer") or root.all("layers")):
        advice = "Name the solver's prototxt, which has base_lr and max_iter."
        raise failure(path, None, "is a net, not a solver", advice)
    solver = Solver(path, MESSAGES["SolverParameter"](), root)
    without_nets = (entry for entry in root.children if entry.name not in _INLINE_NETS or entry.value)
    fill(solver.message, without_nets, path, findings)
    if not findings:
        findings = [solver.finding("error", *fault) for fault in (*_net_faults(solver), *_rule_faults(solver))]
    if has_errors(findings):
        raise NetwrightError(*findings)
    return solver, [solver.finding("warning", *doubt) for doubt in _doubts(solver)]


def _net_faults(solver: Solver) -> Iterator[_Fault]:
    settings, root = solver.message, solver.entry
    sources = [entry.name for name in _TRAIN_NETS for entry in root.all(name)]
    if len(sources) != 1:
        message = "names more than one net to train" if sources else "names no net to train"
        yield (sources or [""])[-1], message, f"Give one of {', '.join(_TRAIN_NETS)}."
    named, counts = len(settings.test_net) + len(root.all("test_net_param")), len(settings.test_iter)
    if counts < named or (counts > named and not {"net", "net_param"}.intersection(sources)):
        yield "test_iter", f"has {counts} test_iter for {named} test nets", "Give one for each test net."
    if (states := len(settings.test_state)) not in (0, counts):
        yield "test_state", f"has {states} test_state for {counts} test nets", "Give one each, or none."
    if counts and settings.test_interval <= 0:
        yield "test_iter", "has a test_iter but no test_interval", "Say every how many iterations to test."
    if any(settings.test_iter) and min(settings.test_iter) < 1:  # HED's solver turns its tests off with 0
        yield "test_iter", "has a test_iter below 1", "Give the number of batches in each test, or 0 for all."


def _rule_faults(solver: Solver) -> Iterator[_Fault]:
    settings = solver.message
    for name, value, known in (
        ("type", solver.type, TYPES),
        ("lr_policy", settings.lr_policy, POLICIES),
        ("regularization_type", settings.regularization_type, ("L1", "L2")),
    ):
        if value not in known:
            message = f'has the unknown {name} "{value}"' if value else f"has no {name}"
            yield name, message, did_you_mean(value, known, f"Give one of {', '.join(known)}.")
    if settings.HasField("type") and settings.HasField("solver_type"):
        yield "solver_type", "has both type and the old solver_type", "Remove solver_type."
    least = dict.fromkeys(("max_iter", "display", "snapshot", "test_interval", "base_lr", "momentum"), 0)
    least |= {"iter_size": 1, "average_loss": 1} | ({"stepsize": 1} if settings.lr_policy == "step" else {})
    least |= {"gamma": 0} if settings.lr_policy != "sigmoid" else {}
    for name, bound in least.items():
        if not bound <= getattr(settings, name) < math.inf:
            yield name, f"has a {name} of {getattr(settings, name):g}", f"Give {bound} or more."
    if settings.iter_size > _MOST_PASSES:
        yield "iter_size", f"has an iter_size above {_MOST_PASSES:,}, which is the limit", "Give a smaller one."
    if settings.momentum and solver.type in ("AdaGrad", "RMSProp"):
        yield "momentum", f"has a momentum, which {solver.type} does not use", "Remove it."
    for name in {"RMSProp": ["rms_decay"], "Adam": ["momentum", "momentum2"]}.get(solver.type, []):
        if not 0 <= getattr(settings, name) < 1:
            yield name, f"has a {name} of {getattr(settings, name):g}", "Give at least 0, and less than 1."
    if any(first >= second for first, second in pairwise(settings.stepvalue)) and settings.lr_policy == "multistep":
        yield "stepvalue", "has stepvalues that do not rise", "Put them in order."


def _doubts(solver: Solver) -> Iterator[_Fault]:
    settings = solver.message
    if not settings.base_lr:
        yield "base_lr", "has a base_lr of 0, so nothing is learnt", "Give a learning rate."
    if not settings.gamma and settings.lr_policy in ("step", "multistep", "exp"):
        yield "lr_policy", "has no gamma, so the rate drops to 0 at its first step", "Give a gamma, such as 0.1."
    if settings.device_id and solver.device != "cpu":
        advice = f"To choose that GPU, add --device cuda:{settings.device_id}."
        yield "device_id", "has a device_id, which is not used", advice
    for name in ("debug_info", "snapshot_diff"):
        if getattr(settings, name):
            yield name, f"asks for {name}, which is not supported", "Training goes on without it."
