"""Judging a line recogniser while it trains: on the user's held-out lines, and on general text."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import counted, failure, note, warning
from netwright.ocr.metrics import ErrorTally
from netwright.ocr.training.examples import Example
from netwright.ocr.training.network import Network
from netwright.ocr.training.recipe import ALL_LINES_FROM, Recipe
from netwright.ocr.training.report import details_html, figures_html
from netwright.training.guard import Guard
from netwright.training.state import RunState
from netwright.training.task import Evaluation, Map

USABLE_CER = 0.9
_TOO_FEW_LINES = 30
_LINES_FOR_RANDOM_WEIGHTS = 8  # they read nothing, and the guard only needs a rough loss to compare with
_CLEARLY_FORGOTTEN = 0.01  # of CER on general text, beyond the uncertainty


class Judge:
    """`read_codes` has the held-out lines' codes as they were last read."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        self.read_codes: list[list[int]] = []
        self._network, self._recipe = network, recipe

    def evaluate(self, state: RunState, everywhere: Map) -> Evaluation:
        """Of the weights in `network.plain`."""
        recipe, held_out = self._recipe, self._recipe.held_out
        if recipe.is_from_scratch and not state.step:
            held_out = held_out[:_LINES_FOR_RANDOM_WEIGHTS]
        self.read_codes, total = self._network.read(held_out, everywhere)
        tally = self._tally(held_out, self.read_codes)
        loss = total / tally.characters
        figures: dict[str, Any] = {"cer_interval": tally.cer_interval, "held_out_lines": tally.lines}
        if recipe.general:
            general = self._tally(recipe.general, self._network.read(recipe.general, everywhere)[0])
            figures |= {"general_cer": general.cer, "general_cer_interval": general.cer_interval}
        if recipe.is_fine_tuning and state.best is None:
            figures |= {
                "start_cer": tally.cer,
                "start_loss": loss,
                "forgets": recipe.forgets,
                "start_general_cer": figures.get("general_cer"),
            }
        cer, lines_html = tally.cer, details_html(tally, held_out)
        if ALL_LINES_FROM in state.results and state.best and state.best_step:
            # The held-out lines are trained on by now, so their error from before then stands.
            cer, loss = state.best[0], max(loss, state.best[1])
            figures["cer_interval"] = state.results["cer_interval"]
            lines_html = state.best_details.partition("</table>")[2]
        details = figures_html({**state.results, **figures, "cer": cer}) + lines_html
        return Evaluation(cer, loss, cer < USABLE_CER, details, by_loss=recipe.has_few_held_out, figures=figures)

    def _tally(self, lines: Sequence[Example], codes: Sequence[Sequence[int]]) -> ErrorTally:
        tally = ErrorTally()
        for index, (line, line_codes) in enumerate(zip(lines, codes, strict=True)):
            tally.add(str(index), line.text, self._network.decoder.text_of(line_codes))
        return tally


class LineGuard(Guard):
    """Also judges a fine-tuned model against its start."""

    def is_best(self, evaluation: Evaluation) -> bool:
        """A few lines cannot choose among similar weights. The latest average is then taken, unless it is unsound."""
        results, is_best = self._run.results, super().is_best(evaluation)
        if not (evaluation.by_loss and evaluation.usable):
            return is_best
        start_cer, start_loss = results.get("start_cer", math.inf), results.get("start_loss", math.inf)
        is_worse = evaluation.score > start_cer and evaluation.loss > start_loss
        return not (self._state.evaluated_badly or is_worse or evaluation.loss == start_loss)

    def conclude(self, folder: Path) -> None:
        super().conclude(folder)
        results = self._run.results
        if (lines := results.get("held_out_lines", _TOO_FEW_LINES)) < _TOO_FEW_LINES and self._run.best_is_usable:
            low, high = results["cer_interval"]
            message = f"the error is measured on {counted(lines, 'line')}, too few to tell where between {low:.1%} and"
            advice = "For a firm figure, transcribe another page and run `ocr eval` on it."
            self._say(note(None, None, f"{message} {high:.1%} it lies", advice))
        before = results.get("start_general_cer")
        if before is None or results["general_cer_interval"][0] <= before + _CLEARLY_FORGOTTEN:
            return
        message = (
            f"the model reads general text worse than its start: CER {results['general_cer']:.1%}, from {before:.1%}"
        )
        if results["forgets"]:
            self._say(warning(None, None, message, "Leave out --forget if it is to read other pages too."))
        else:
            advice = "Train for longer, or at a lower rate. If that does not matter, use `ocr train --forget`."
            raise failure(None, None, message, advice)
