"""Snapshots that Caffe can continue from."""

from collections.abc import Sequence
from pathlib import Path

from netwright.files.outputs import ALWAYS_REPLACE, Outputs
from netwright.formats.caffe.parameters import write_weights
from netwright.formats.caffe.weights import SolverState, write_solver_state
from netwright.graph.model import Array, Weights
from netwright.vision.evaluation import Log
from netwright.vision.plan import Plan


def write_snapshot(
    plan: Plan, iteration: int, weights: Weights, history: Sequence[Array], log: Log, outputs: Outputs = ALWAYS_REPLACE
) -> Path:
    """Gives the path of the weights. They come first, so that no state is ever without them."""
    solver, (model, state) = plan.solver, plan.solver.snapshot_paths(iteration)
    form = "HDF5" if solver.writes_hdf5 else "binary proto"
    log(f"Snapshotting to {form} file {model}")
    name = plan.train.definition.message.name
    write_weights(model, name, plan.train.first, weights, solver.writes_hdf5, plan.document, outputs)
    log(f"Snapshotting solver state to {form} file {state}")
    stored = SolverState(iteration, str(model), history, solver.current_step(max(iteration - 1, 0)))
    write_solver_state(state, stored, solver.writes_hdf5, outputs)
    return model
