"""`report.html`: one page with no scripts and nothing to fetch."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from html import escape
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from netwright.diagnostics.findings import plural
from netwright.graph.sizes import describe
from netwright.graph.summary import summarise
from netwright.training.report.charts import chart
from netwright.training.state import RunState
from netwright.training.task import Task

REFRESH_SECONDS = 30
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def render_report(task: Task, state: RunState, status: str, settings: Mapping[str, Any]) -> str:
    """`state.best_details` is the job's own HTML. Every other text is escaped here."""
    title = escape(PurePath(settings["output"]).name)
    refresh = f'<meta http-equiv="refresh" content="{REFRESH_SECONDS}">' if status == "training" else ""
    layers = summarise(task.module.graph, defaultdict(int))
    network = [(layer.name, describe(layer.shape), layer.parameters) for layer in layers]
    given = [
        (name.replace("_", " "), str(value))
        for name, value in settings.items()
        if not isinstance(value, dict | list | None)
    ]
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">{refresh}
<title>{title}: netwright</title><style>{files(__package__).joinpath("report.css").read_text("utf-8")}</style>
<h1>{title}</h1><p class=status>{escape(status.capitalize())} at step {state.step:,}</p>
{_figures(task, state)}
<div class=charts>{_charts(task, state)}</div>
<h2>Events</h2>{_events(task, state)}
{state.best_details}
<h2>Network</h2>{_table(("layer", "output", "parameters"), network)}
<h2>Settings</h2>{_table(("setting", "value"), given)}
</html>
"""


def _figures(task: Task, state: RunState) -> str:
    terms, noun = task.terms, plural(task.terms.sample)
    figures = {
        f"best {terms.score}": format(terms.shown(state.best[0]), terms.score_format) if state.best else "none",
        f"{noun} seen": f"{state.position:,}",
        f"{noun} a second": f"{state.samples_per_second:,.0f}" if state.position else "none",
        "time": str(timedelta(seconds=round(state.seconds))),
        "skipped steps": f"{state.guard.skipped_steps:,}",
        "recoveries from divergence": f"{state.guard.returns:,}",
    }
    return f"<dl>{''.join(f'<div><dt>{escape(name)}<dd>{value}</div>' for name, value in figures.items())}</dl>"


def _charts(task: Task, state: RunState) -> str:
    curves, noun = defaultdict(list, state.curves), plural(task.terms.sample)
    plain, percent = "{:,.4g}".format, lambda value: f"{100 * value:.4g}%"
    score = percent if task.terms.score_format.endswith("%") else plain
    charts = [
        (f"Held-out {task.terms.score}", {"": curves["held_out_score"]}, score, task.terms.shown is float),
        ("Loss", {"training": curves["loss"], "held out": curves["held_out_loss"]}, plain, True),
        (f"Speed, in {noun} a second", {"": curves["samples_per_second"]}, plain, False),
        ("Learning rate", {"": curves["rate"]}, plain, False),
    ]
    return "".join(chart(title, series, f"{noun} seen", label, log) for title, series, label, log in charts)


def _events(task: Task, state: RunState) -> str:
    rows = "".join(
        f'<tr><td class=n>{step:,}<td class="{escape(severity)}">{escape(severity)}<td>{escape(message)}'
        for step, severity, message in state.events
    )
    events = f"<table><tr><th class=n>step<th>kind<th>what happened{rows}</table>" if rows else "<p>None.</p>"
    aside = [(task.sample_name(sample),) for sample in state.guard.set_aside]
    return events + (_table(("set aside",), aside) if aside else "")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str | int]]) -> str:
    def cell(value: str | int) -> str:
        return f"<td class=n>{value:,}" if isinstance(value, int) else f"<td>{escape(value)}"

    body = "".join(f"<tr>{''.join(map(cell, row))}" for row in rows)
    return f"<table><tr>{''.join(f'<th>{escape(heading)}' for heading in headings)}{body}</table>"
