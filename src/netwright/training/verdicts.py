"""What is said of a run that ends without the model that was hoped for."""

from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, counted, error, plural, warning
from netwright.training.state import RunState
from netwright.training.task import Task


def has_failed(state: RunState) -> bool:
    """At the end of the budget, which can come before the guard has seen enough to give up."""
    gained = state.best_step and state.best_is_usable
    guard = state.guard
    # The held-out loss also climbs when a few samples are learnt by heart, which is no divergence.
    overfits = state.best is not None and guard.smooth_loss is not None and guard.smooth_loss < state.best[1] / 2
    # A good start that was merely not bettered, once the rate had been lowered, is a disappointment.
    never_recovered = guard.returns and not state.best_is_usable
    return not gained and bool(never_recovered or guard.never_stepped or (guard.evaluated_badly and not overfits))


def divergence(task: Task, state: RunState, folder: Path) -> NetwrightError:
    guard, rate = state.guard, task.schedule.peak_rate
    if guard.never_stepped:
        samples = plural(task.terms.sample)
        advice = f"No weight has changed, so the rate is not the cause. Check the {samples} and the network."
        return NetwrightError(error(None, None, f"no step could be taken: {guard.cause}", advice))
    message = f"training diverged with a learning rate of {rate:g}: {guard.cause}"
    if guard.returns:
        lowest = rate * state.rate_factor
        message += f". Lowering the rate {counted(guard.returns, 'time')}, to {lowest:g}, did not help"
    kept = folder / Path(task.terms.model_name).parts[0]
    advice = f"{task.terms.lowering_the_rate}, with --restart. The best model so far is intact in {kept}."
    return NetwrightError(error(None, None, message, advice))


def disappointment(task: Task, state: RunState) -> Finding | None:
    assert state.best is not None
    score = task.terms.stated(state.best[0])
    effort = f"{counted(state.step, 'step')} at a learning rate of {task.schedule.peak_rate:g}"
    if not state.best_is_usable:
        advice = f"Give a longer budget. If that does not help, check the rate and the {plural(task.terms.sample)}."
        return warning(None, None, f"the model is of no use yet: its {score} after {effort}", advice)
    if not state.best_step:
        message = f"{effort} did not improve on the starting weights, so those were written: their {score}"
        return warning(None, None, message, "Give a longer budget, more data, or a lower rate.")
    return None
