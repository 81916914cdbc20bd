"""Snapshots that Caffe can continue from."""

import re
from collections.abc import Sequence
from pathlib import Path

from netwright.files.atomic import require_writable
from netwright.files.outputs import ALWAYS_REPLACE, Outputs
from netwright.formats.caffe.parameters import write_weights
from netwright.formats.caffe.weights import SolverState, write_solver_state
from netwright.graph.model import Array, Weights
from netwright.vision.evaluation import Log
from netwright.vision.solver_setup import SolverSetup

BEST_MODEL = "best.caffemodel"  # in the run folder


def claim_snapshots(setup: SolverSetup) -> None:
    """Fails if a snapshot that the solver asks for would replace an input, or could not be written."""
    solver, first = setup.solver, setup.first_iteration
    last = max(solver.message.max_iter, first)
    final = solver.snapshot_paths(last)[0]
    # There may be millions of them, and only those whose names are taken matter.
    names = (re.search(r"_iter_([0-9]+)\.", path.name) for path in final.parent.glob("*_iter_*"))
    taken = {int(match[1]) for match in names if match}
    due = {iteration for iteration in taken if first < iteration <= last and solver.snapshots_at(iteration)}
    if solver.message.snapshot_after_train or solver.snapshots_at(last):
        due.add(last)
    paths = [path for iteration in sorted(due) for path in solver.snapshot_paths(iteration)]
    ALWAYS_REPLACE.claim(paths, setup.input_files())
    if not paths:
        require_writable(final)  # a signal may still ask for one


def write_snapshot(
    setup: SolverSetup,
    iteration: int,
    weights: Weights,
    history: Sequence[Array],
    log: Log,
    outputs: Outputs = ALWAYS_REPLACE,
) -> Path:
    """Gives the path of the weights. They come first, so that no state is ever without them."""
    solver, (model, state) = setup.solver, setup.solver.snapshot_paths(iteration)
    form = "HDF5" if solver.writes_hdf5 else "binary proto"
    log(f"Snapshotting to {form} file {model}")
    name = setup.train.definition.message.name
    write_weights(model, name, setup.train.first, weights, solver.writes_hdf5, setup.document, outputs)
    log(f"Snapshotting solver state to {form} file {state}")
    stored = SolverState(iteration, str(model), history, solver.current_step(max(iteration - 1, 0)))
    write_solver_state(state, stored, solver.writes_hdf5, outputs)
    return model
