"""`check` for Caffe's files: each alone, and weights against the nets and solvers that are named with them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, note
from netwright.formats.caffe import parameters
from netwright.formats.caffe.blobs import read_blob
from netwright.formats.caffe.data.hdf5 import listed_files, stored_faults
from netwright.formats.caffe.data.source import gathered
from netwright.formats.caffe.definition import NetDefinition, State, net_from, net_of_one_layer
from netwright.formats.caffe.schema import TRAIN
from netwright.formats.caffe.solver import is_solver, read_solver
from netwright.formats.caffe.text import read_entries
from netwright.formats.caffe.users_code import UsersCode
from netwright.formats.caffe.weights import StoredWeights, read_solver_state, read_weights
from netwright.vision.kinds import Kind
from netwright.vision.load import states_with_data
from netwright.vision.network import Network
from netwright.vision.solver_setup import Start, learned_net, set_up_solver, unweighted_tests
from netwright.vision.validate import validate_data


def check_caffe(paths: Mapping[Path, Kind], code: UsersCode, threads: int | None) -> list[Finding]:
    findings: list[Finding] = []
    solvers: list[Path] = []
    nets: list[NetDefinition] = []
    stored: list[StoredWeights] = []
    for path, kind in paths.items():
        with _noted(findings):
            if kind == "weights":
                stored.append(read_weights(path))
                findings += _broken_weights(stored[-1])
            elif kind != "text":
                findings += _check_alone(path, kind, threads)
            elif is_solver(root := read_entries(path)):
                solvers.append(path)
            else:
                nets.append(net_from(root, path))
    snapshots: list[Path | None] = [path for path, kind in paths.items() if kind == "state"]
    weights, covered = tuple(file.path for file in stored), set[Path]()
    for solver in solvers:
        for snapshot in snapshots or [None]:
            with _noted(findings):
                covered.update(net.path.resolve() for net, _ in read_solver(solver)[0].nets() if net.path)
            with _noted(findings):
                findings += set_up_solver(Start(solver, weights, snapshot, code=code), threads=threads).findings
    for net in nets:
        if not (net.path and net.path.resolve() in covered):
            findings += _check_net(net, stored, code, threads)
    return list(dict.fromkeys(findings))


@contextmanager
def _noted(findings: list[Finding]) -> Iterator[None]:
    try:
        yield
    except NetwrightError as problem:
        findings += problem.findings


def _check_net(
    net: NetDefinition, stored: Sequence[StoredWeights], code: UsersCode, threads: int | None
) -> list[Finding]:
    findings: list[Finding] = []
    networks = []
    for state in states_with_data(net):
        with _noted(findings):
            networks.append(network := Network(net, state, code))
            findings += validate_data(network, threads).findings
            found, doubts = parameters.loaded(network.first, stored)
            findings += [*doubts, *(parameters.zero_starts(network.first, found) if network.first.losses else ())]
    for train in (network for network in networks if network.state.phase == TRAIN):
        findings += unweighted_tests(train, [network for network in networks if network.state.phase != TRAIN])
    return findings


def _check_alone(path: Path, kind: Kind, threads: int | None) -> list[Finding]:
    if kind == "lmdb":
        net = net_of_one_layer(path, type="Data", top=["data"], data_param={"source": str(path), "batch_size": 1})
        return validate_data(Network(net, State(), UsersCode()), threads).findings
    if kind == "state":
        state = read_solver_state(path)
        read_weights(learned_net(state, path))
        return [note(path, None, f"is a snapshot of iteration {state.iteration:,}", "--snapshot continues from it.")]
    if kind == "mean":
        return [] if np.isfinite(read_blob(path)).all() else [parameters.not_finite(path, "mean")]
    findings: list[Finding] = []
    for file in listed_files(path) if kind == "hdf5 list" else [path]:
        with _noted(findings):
            findings += [file] if isinstance(file, Finding) else stored_faults(file)
    return gathered(findings)


def _broken_weights(file: StoredWeights) -> list[Finding]:
    for name, blobs in file.layers.items():
        if not all(np.isfinite(values).all() for values in blobs.values()):
            return [parameters.not_finite(file.path, name)]
    return []
