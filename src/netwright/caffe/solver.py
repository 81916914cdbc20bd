"""`caffe.get_solver` and the solvers, which a script steps itself."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from netwright.caffe.executor import Executor
from netwright.caffe.mode import MODE, SCRIPTS_CODE, log
from netwright.caffe.net import Net
from netwright.caffe.parameter import Parameter
from netwright.diagnostics.findings import Pathish, warning
from netwright.formats.caffe.weights import read_solver_state
from netwright.graph.model import Array
from netwright.vision.evaluation import BatchOutputs, outputs_of
from netwright.vision.solver_setup import Start, learned_net, require_history, set_up_solver
from netwright.vision.training.display import Display
from netwright.vision.training.snapshots import write_snapshot

if TYPE_CHECKING:
    from netwright.vision.training.rules import SolverRule


class Solver:
    """`param` is the solver's message, which may be changed between steps."""

    _TYPE: ClassVar[str | None] = None

    def __init__(self, solver_file: Pathish) -> None:
        setup = set_up_solver(Start(Path(solver_file), code=SCRIPTS_CODE), reads_data=False, seed=MODE.next_seed())
        self.param, self.iter = setup.solver.message, 0
        log(*setup.findings)
        if self._TYPE not in (None, setup.solver.type):
            message = f"is of the type {setup.solver.type}, but as in Caffe {type(self).__name__} trains with its own"
            log(setup.solver.finding("warning", "type", message, "caffe.get_solver takes the type from the file."))
            self.param.ClearField("solver_type")
            self.param.type = self._TYPE
        trained = {name: Parameter(values) for name, values in setup.weights.items()}
        self._executor = Executor(setup.train, trained, setup.seed, fuses=False)
        self.net = Net._over(self._executor, setup.document)
        self.test_nets = []
        for test in setup.tests:
            theirs = {name: trained[test.shared[name]] for name in test.shared}
            theirs |= {name: Parameter(values) for name, values in test.unshared.items()}
            self.test_nets.append(Net._over(Executor(test.network, theirs, setup.seed, fuses=False), None))
        self._setup = replace(setup, weights={}, loaded={})
        self._display = Display(self._setup, log)
        self._rule: SolverRule | None = None
        self._history: Sequence[Array] = ()
        self._on_start: list[Callable[[], object]] = []
        self._on_gradients_ready: list[Callable[[], object]] = []

    @property
    def lr(self) -> float:
        """The rate of the next iteration."""
        return self._setup.solver.rate(self.iter)

    def add_callback(self, on_start: Callable[[], object], on_gradients_ready: Callable[[], object]) -> None:
        """In each iteration, the first is called before the passes, and the second between them and the update."""
        self._on_start.append(on_start)
        self._on_gradients_ready.append(on_gradients_ready)

    def share_weights(self, net: Net) -> None:
        net.share_with(self.net)

    def step(self, iterations: int) -> None:
        """A step whose gradient is not finite leaves the weights as they are."""
        solver, executor = self._setup.solver, self._executor
        self._display.forget_losses()
        for _ in range(iterations):
            self.net.clear_param_diffs()
            self._test_if_due()
            for on_start in self._on_start:
                on_start()
            loss = 0.0
            for _ in range(self.param.iter_size):
                outputs, batch_loss = _forward(executor)
                executor.backward(executor.everything)
                loss += batch_loss / self.param.iter_size
            self._display.add(loss)
            if self._display.is_due(self.iter):
                self._display.show(self.iter, outputs)
            for on_gradients_ready in self._on_gradients_ready:
                on_gradients_ready()
            self.apply_update()
            if solver.snapshots_at(self.iter):
                self.snapshot()

    def apply_update(self) -> None:
        """Ends an iteration with the gradients that the net has."""
        if not self._current_rule().step_on_sums(self.iter):
            message = f"iteration {self.iter:,} was skipped: the gradient was not finite"
            log(warning(self._setup.solver.path, None, message, "Check the data, or give a lower base_lr."))
        for parameter in self._executor.parameters.values():
            parameter.publish()
        for net in (self.net, *self.test_nets):
            net._executor.forget_tape()
        self.iter += 1

    def solve(self, resume_file: Pathish | None = None) -> None:
        if resume_file:
            self.restore(resume_file)
        self._display.begin(self.iter)
        self.step(self.param.max_iter - self.iter)
        if self.param.snapshot_after_train and not self._setup.solver.snapshots_at(self.iter):
            self.snapshot()
        self._display.finish(self.iter)
        self._test_if_due()
        log("Optimization Done.")

    def snapshot(self) -> None:
        setup = replace(self._setup, document=self.net._document)
        write_snapshot(setup, self.iter, self._executor.weights(), self._current_rule().history(), log)

    def restore(self, solverstate: Pathish) -> None:
        state = read_solver_state(path := Path(solverstate))
        require_history(state, path, self._setup.solver, self._setup.train.first)
        self.net.copy_from(learned_net(state, path))
        self._rule, self._history, self.iter = None, state.history, state.iteration
        self._executor.batch_number = self.iter * self.param.iter_size

    def _current_rule(self) -> "SolverRule":
        from netwright.engines.torch.devices import select_device
        from netwright.vision.training.rules import SolverRule

        self._executor.take_edits()
        tensors = {name: blob.on(select_device(MODE.device)) for name, blob in self._executor.parameters.items()}
        if self._rule is None or not self._rule.is_over(tensors):
            history, self._history = self._rule.history() if self._rule else self._history, ()
            self._rule = SolverRule(self._setup.solver, self._setup.train.first.owners, tensors)
            if history:
                self._rule.set_history(history)
        return self._rule

    def _test_if_due(self) -> None:
        for index, net in enumerate(self.test_nets if self._setup.solver.tests_at(self.iter) else ()):
            self._display.announce_test(self.iter, index)
            self._display.show_test(index, (_forward(net._executor) for _ in range(self.param.test_iter[index])))


def _forward(executor: Executor) -> BatchOutputs:
    from netwright.vision.torch_engine import as_array

    result = executor.forward(executor.everything, ())
    return outputs_of(result, as_array), float(as_array(result.loss()))


def get_solver(solver_file: Pathish) -> Solver:
    return Solver(solver_file)


class SGDSolver(Solver):
    _TYPE = "SGD"


class NesterovSolver(Solver):
    _TYPE = "Nesterov"


class AdaGradSolver(Solver):
    _TYPE = "AdaGrad"


class RMSPropSolver(Solver):
    _TYPE = "RMSProp"


class AdaDeltaSolver(Solver):
    _TYPE = "AdaDelta"


class AdamSolver(Solver):
    _TYPE = "Adam"
