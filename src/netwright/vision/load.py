"""From the paths that a user names to a net, the states that it can be in, and its weights."""

from collections.abc import Sequence
from pathlib import Path

from netwright.diagnostics.findings import Finding, failure, note
from netwright.formats.caffe.definition import NetDefinition, State, net_from
from netwright.formats.caffe.layers.endpoints import SOURCES
from netwright.formats.caffe.schema import TEST, TRAIN
from netwright.formats.caffe.solver import is_solver, read_solver
from netwright.formats.caffe.text import read_entries
from netwright.vision.kinds import kind_of


def open_net(path: Path) -> NetDefinition:
    """A solver stands for the net that it trains."""
    if kind_of(path) == "weights":
        raise failure(path, None, "holds weights, not a net", "Name the net's prototxt, and give this as --weights.")
    root = read_entries(path)
    return read_solver(path)[0].nets()[0][0] if is_solver(root) else net_from(root, path)


def states_with_data(net: NetDefinition) -> list[State]:
    """Those in which the net has an input, the TEST phase first. A deploy file has only that."""
    states: list[State] = []
    has_rules = any(layer.message.include or layer.message.exclude for layer in net.layers)
    for layer in (layer for layer in net.layers if not layer.message.bottom):
        rules = layer.message.include
        if not rules and has_rules:
            states += filter(layer.is_in, map(net.state, (TEST, TRAIN)))
        elif not rules and layer.type in (*SOURCES, "Python"):
            states.append(net.state(TEST))
        for rule in rules:
            phase, level = rule.phase if rule.HasField("phase") else TEST, rule.min_level or None
            states.append(net.state(phase, rule.stage, level))
    return sorted(dict.fromkeys(states), key=lambda state: state.phase != TEST) or [net.state(TEST)]


def weight_files(net: NetDefinition, named: Sequence[Path]) -> list[Path]:
    return weights_for(net.path, named)[0] if net.path else list(named)


def weights_for(net: Path, named: Sequence[Path]) -> tuple[list[Path], list[Finding]]:
    """Those that are `named`, or else the file beside the net that has its name or is the only one."""
    beside = [] if named else sorted(net.parent.glob("*.caffemodel"))
    beside = [path for path in beside if path.stem == net.stem] or beside
    if len(beside) != 1:
        return list(named), []
    return beside, [note(beside[0], None, "these weights lie beside the net, and are used", "--weights names others.")]
