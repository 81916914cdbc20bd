"""`caffe.get_solver` and the solvers, which a script steps itself."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from netwright.caffe.machine import Machine
from netwright.caffe.mode import MODE, SCRIPTS_CODE, log
from netwright.caffe.net import Net
from netwright.caffe.parameter import Parameter
from netwright.diagnostics.findings import Pathish, warning
from netwright.formats.caffe.weights import read_solver_state
from netwright.graph.model import Array
from netwright.vision.batches import Passed
from netwright.vision.evaluation import Judged, outputs_of
from netwright.vision.plan import Start, learned_net, make_plan, require_history
from netwright.vision.training.display import Display
from netwright.vision.training.snapshots import write_snapshot

if TYPE_CHECKING:
    from netwright.vision.training.rules import SolverRule


class Solver:
    """`param` is the solver's message, which may be changed between steps."""

    _TYPE: ClassVar[str | None] = None

    def __init__(self, solver_file: Pathish) -> None:
        self._plan = plan = make_plan(Start(Path(solver_file), code=SCRIPTS_CODE), surveys=False, seed=MODE.next_seed())
        self.param, self.iter = plan.solver.message, 0
        for finding in plan.findings:
            log(finding)
        if self._TYPE not in (None, plan.solver.type):
            message = f"is of the type {plan.solver.type}, but as in Caffe {type(self).__name__} trains with its own"
            log(plan.solver.finding("warning", "type", message, "caffe.get_solver takes the type from the file."))
            self.param.ClearField("solver_type")
            self.param.type = self._TYPE
        trained = {name: Parameter(values) for name, values in plan.weights.items()}
        self._machine = Machine(plan.train, trained, plan.seed, fuses=False)
        self.net = Net._over(self._machine, plan.document)
        self.test_nets = []
        for test in plan.tests:
            theirs = {name: trained[test.shared[name]] for name in test.shared}
            theirs |= {name: Parameter(values) for name, values in test.unshared.items()}
            self.test_nets.append(Net._over(Machine(test.network, theirs, plan.seed, fuses=False), None))
        self._plan = replace(plan, weights={}, loaded={})
        self._display = Display(self._plan, log)
        self._rule: SolverRule | None = None
        self._history: Sequence[Array] = ()

    def step(self, iterations: int) -> None:
        """A step whose gradient is not finite leaves the weights as they are."""
        solver, machine = self._plan.solver, self._machine
        self._display.forget_losses()
        for _ in range(iterations):
            self.net.clear_param_diffs()
            self._test_if_due()
            loss = 0.0
            for _ in range(self.param.iter_size):
                outputs, batch_loss = _judged(machine.forward(machine.everything, ()))
                machine.backward(machine.everything)
                loss += batch_loss / self.param.iter_size
            self._display.add(loss)
            if self._display.is_due(self.iter):
                self._display.show(self.iter, outputs)
            self.apply_update()
            if solver.snapshots_at(self.iter):
                self.snapshot()

    def apply_update(self) -> None:
        """Ends an iteration with the gradients that the net has."""
        if not self._current_rule().step_on_sums(self.iter):
            message = f"iteration {self.iter:,} was skipped: the gradient was not finite"
            log(warning(self._plan.solver.path, None, message, "Check the data, or give a lower base_lr."))
        for parameter in self._machine.parameters.values():
            parameter.publish()
        for net in (self.net, *self.test_nets):
            net._machine.forget_tape()
        self.iter += 1

    def solve(self, resume_file: Pathish | None = None) -> None:
        if resume_file:
            self.restore(resume_file)
        self._display.begin(self.iter)
        self.step(self.param.max_iter - self.iter)
        if self.param.snapshot_after_train and not self._plan.solver.snapshots_at(self.iter):
            self.snapshot()
        self._display.finish(self.iter)
        self._test_if_due()
        log("Optimization Done.")

    def snapshot(self) -> None:
        plan = replace(self._plan, document=self.net._document)
        write_snapshot(plan, self.iter, self._machine.weights(), self._current_rule().history(), log)

    def restore(self, solverstate: Pathish) -> None:
        state = read_solver_state(path := Path(solverstate))
        require_history(state, path, self._plan.solver, self._plan.train.first)
        self.net.copy_from(learned_net(state, path))
        self._rule, self._history, self.iter = None, state.history, state.iteration
        self._machine.batch_number = self.iter * self.param.iter_size

    def _current_rule(self) -> "SolverRule":
        from netwright.engines.torch.devices import select_device
        from netwright.vision.training.rules import SolverRule

        self._machine.take_edits()
        tensors = {name: blob.on(select_device(MODE.device)) for name, blob in self._machine.parameters.items()}
        if self._rule is None or not self._rule.is_over(tensors):
            history, self._history = self._rule.history() if self._rule else self._history, ()
            self._rule = SolverRule(self._plan.solver, self._plan.train.first.owners, tensors)
            if history:
                self._rule.set_history(history)
        return self._rule

    def _test_if_due(self) -> None:
        for index, net in enumerate(self.test_nets if self._plan.solver.tests_at(self.iter) else ()):
            self._display.announce_test(self.iter, index)
            machine, count = net._machine, self.param.test_iter[index]
            self._display.show_test(index, (_judged(machine.forward(machine.everything, ())) for _ in range(count)))


def _judged(passed: Passed) -> Judged:
    from netwright.vision.torch_engine import as_array

    return outputs_of(passed, as_array), float(as_array(passed.loss()))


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
