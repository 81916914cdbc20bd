"""A solver with its nets and starting weights, checked against each other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TypeVar

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, error, failure, has_errors
from netwright.files.outputs import is_backup
from netwright.formats.caffe import parameters
from netwright.formats.caffe.blobs import fits
from netwright.formats.caffe.definition import LayerDefinition
from netwright.formats.caffe.lowering import Lowered
from netwright.formats.caffe.paths import exists, missing_file_advice
from netwright.formats.caffe.solver import Solver, read_solver
from netwright.formats.caffe.users_code import UsersCode
from netwright.formats.caffe.weights import SolverState, StoredWeights, read_solver_state, read_weights
from netwright.graph.model import Weights
from netwright.graph.sizes import describe
from netwright.vision.network import Network
from netwright.vision.validate import Validation, validate_data

Result = TypeVar("Result")
_FILLED_BY_A_SCRIPT = ("Input", "MemoryData")


@dataclass(frozen=True)
class Start:
    """What a run begins from: a solver's file, and either `weights` or the solverstate `snapshot`."""

    solver: Path
    weights: tuple[Path, ...] = ()
    snapshot: Path | None = None
    stages: tuple[str, ...] = ()
    level: int | None = None
    code: UsersCode = UsersCode()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class TestNet:
    """`shared` has the training net's name for each parameter that it takes from there. `unshared` has the others."""

    network: Network
    shared: dict[str, str]
    unshared: Weights


@dataclass(frozen=True)
class SolverSetup:
    """`loaded` is the part of the `weights` that comes from files, and `findings` are warnings.

    `validations` has one for each net, if the data was read. Snapshots go into `document`, if any.
    """

    solver: Solver
    seed: int
    train: Network
    tests: list[TestNet]
    weights: Weights
    loaded: Weights
    resumed: SolverState | None
    findings: list[Finding]
    validations: list[Validation]
    document: bytes | None
    start_files: list[Path | None]

    @property
    def first_iteration(self) -> int:
        return self.resumed.iteration if self.resumed else 0

    @property
    def networks(self) -> list[Network]:
        return [self.train, *(test.network for test in self.tests)]

    def input_files(self) -> Iterator[Pathish | None]:
        return chain(self.start_files, *(network.input_files() for network in self.networks))


def set_up_solver(start: Start, reads_data: bool = True, threads: int | None = None, seed: int = 0) -> SolverSetup:
    """Raises with every fault of every net. `seed` counts if the solver has no random_seed."""
    solver, findings = read_solver(start.solver)
    seed = solver.message.random_seed if solver.message.random_seed >= 0 else seed

    def attempt(action: Callable[..., Result], *arguments: object) -> Result | None:
        try:
            return action(*arguments)
        except NetwrightError as problem:
            findings.extend(problem.findings)
            return None

    nets = attempt(solver.nets, start.stages, start.level) or []
    networks = [attempt(Network, definition, state, start.code, seed) for definition, state in nets]
    resumed = attempt(read_solver_state, start.snapshot) if start.snapshot else None
    files = attempt(_weight_files, start, solver, resumed) or []
    stored = [file for path in files if (file := attempt(read_weights, path))]
    train, found, tests, validations = networks[0] if networks else None, None, [], []
    if train:
        findings += _training_faults(train.first)
        found = attempt(_loaded, train.first, stored, findings)
        tests = [attempt(_test_net, network, train.first, stored, seed) for network in networks[1:] if network]
        findings += unweighted_tests(train, list(filter(None, networks[1:])))
        if resumed and start.snapshot:
            attempt(require_history, resumed, start.snapshot, solver, train.first)
    for network in filter(None, networks):
        if reads_data:
            validations.append(validate_data(network, threads))
            findings += validations[-1].findings
        else:
            findings += [*network.feed.faults, *network.first.notes.findings]
    findings = list(dict.fromkeys(findings))
    if has_errors(findings) or not train or found is None:
        raise NetwrightError(*findings)
    weights = parameters.completed(train.first, found, seed)
    test_nets, document = list(filter(None, tests)), parameters.document_for(train.first, stored)
    paths = [start.solver, start.snapshot, *files]
    return SolverSetup(solver, seed, train, test_nets, weights, found, resumed, findings, validations, document, paths)


def unfilled_inputs(setup: SolverSetup) -> list[Finding]:
    """Errors for `caffe train`, which has no script to fill them."""
    advice = "To train from the command line, use HDF5Data, Data or ImageData."
    layers = [layer.definition for network in setup.networks for layer in network.first.layers]
    found = (layer for layer in layers if layer.type in _FILLED_BY_A_SCRIPT)
    return list(dict.fromkeys(layer.finding("error", "gets its data only from a script", advice) for layer in found))


def unweighted_tests(train: Network, tests: Sequence[Network]) -> list[Finding]:
    """V-Net's fork crashes on a loss that has its weights in training only."""

    def losses(network: Network, bottoms: int) -> list[LayerDefinition]:
        layers = (layer.definition for layer in network.first.layers)
        return [layer for layer in layers if layer.type == "SoftmaxWithLoss" and len(layer.message.bottom) == bottoms]

    weights = {layer.message.bottom[0]: layer.message.bottom[2] for layer in losses(train, 3)}
    advice = "Its labels then all count the same, so the two losses cannot be compared. Add the weights to that phase."
    return [
        layer.finding("warning", f'has 2 bottoms in the TEST phase: it lacks the weights "{name}" of TRAIN', advice)
        for test in tests
        for layer in losses(test, 2)
        if (name := weights.get(layer.message.bottom[0])) and not losses(test, 3)
    ]


def learned_net(state: SolverState, snapshot: Path) -> Path:
    """The weights of a snapshot. Those beside it come first, since the pair may have been moved or copied."""
    if is_backup(snapshot.name):
        message = f"was kept aside, so {Path(state.learned_net).name} may now hold another run's weights"
        raise failure(snapshot, None, message, "Move it and its weights to another folder, under their old names.")
    for path in (snapshot.parent / Path(state.learned_net).name, Path(state.learned_net)):
        if state.learned_net and exists(path):
            return path
    message = f"belongs with the weights {state.learned_net or 'of no name'}, which are not there"
    raise failure(snapshot, None, message, "Put them beside it.")


def require_history(state: SolverState, snapshot: Path, solver: Solver, lowered: Lowered) -> None:
    slots = lowered.owners * solver.histories
    advice = "Use the solver and net that wrote it, or give its caffemodel as --weights."
    if len(state.history) != len(slots):
        message = f"has {len(state.history)} history blobs, but {solver.type} has {len(slots)} for this net"
        raise failure(snapshot, None, message, advice)
    for index, (values, slot) in enumerate(zip(state.history, slots, strict=True)):
        if not fits(values.shape, slot.shape):
            message = f"holds {describe(values.shape)}, but {slot.layer.title} has {describe(slot.shape)}"
            raise failure(snapshot, f"history blob {index}", message, advice)


def _weight_files(start: Start, solver: Solver, resumed: SolverState | None) -> list[Path]:
    if start.snapshot:
        return [learned_net(resumed, start.snapshot)] if resumed else []
    if start.weights:
        return list(start.weights)
    names = [name.strip() for text in solver.message.weights for name in text.split(",")]
    if missing := next((name for name in names if not exists(name)), None):
        message = f"names the weights {missing}, which are not there"
        raise NetwrightError(solver.finding("error", "weights", message, missing_file_advice(missing, solver.path)))
    return list(map(Path, names))


def _loaded(lowered: Lowered, stored: Sequence[StoredWeights], findings: list[Finding]) -> Weights:
    found, doubts = parameters.loaded(lowered, stored)
    findings += [*doubts, *parameters.zero_starts(lowered, found)]
    return found


def _test_net(network: Network, train: Lowered, stored: Sequence[StoredWeights], seed: int) -> TestNet:
    shared, lowered = parameters.counterparts(network.first, train), network.first
    if all(slot.name in shared for slot in lowered.owners):
        return TestNet(network, shared, {})
    found, _ = parameters.loaded(lowered, stored)
    advice = "Give it the name that it has in the training net."
    lowered.notes.findings.extend(
        slot.layer.finding("warning", "is only in the test net, so its weights are never trained", advice, "name")
        for slot in lowered.owners
        if slot.name not in shared and slot.name not in found and slot.rate
    )
    weights = parameters.completed(lowered, found, seed)
    return TestNet(network, shared, {name: values for name, values in weights.items() if name not in shared})


def _training_faults(lowered: Lowered) -> Iterator[Finding]:
    path = lowered.layers[0].definition.path if lowered.layers else None
    if not lowered.losses:
        advice = "Add a loss layer, or give a top a loss_weight. A deploy file cannot be trained."
        yield error(path, None, "has no loss in the TRAIN phase", advice)
    if not any(slot.rate for slot in lowered.owners):
        yield error(path, None, "has no weights to learn", "Give a layer with weights an lr_mult above 0.")
