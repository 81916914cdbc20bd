"""Line charts as inline SVG. A plotting library would take longer for each refresh than a checkpoint does."""

import math
from collections.abc import Callable, Mapping, Sequence
from html import escape

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 480, 240, 56, 24, 12, 40
_TINY = 1e-300  # below it, powers of ten underflow
Points = Sequence[Sequence[float]]


def chart(title: str, series: Mapping[str, Points], x_label: str, label: Callable[[float], str], log: bool) -> str:
    """Both axes start at zero, unless `log` asks for a logarithmic y."""
    values = [y for points in series.values() for _, y in points]
    if not values:
        return f"<figure><figcaption>{escape(title)}</figcaption><p>No points yet.</p></figure>"
    positive = [value for value in values if value > _TINY]
    log = log and bool(positive)
    y_ticks = _log_ticks(min(positive), max(positive)) if log else _ticks(max(values))
    x_ticks = _ticks(max(x for points in series.values() for x, _ in points) or 4)
    scale = (lambda value: math.log(max(value, y_ticks[0]))) if log else float

    def x_at(x: float) -> float:
        return _LEFT + x / x_ticks[-1] * (_WIDTH - _LEFT - _RIGHT)

    def y_at(y: float) -> float:
        share = (scale(y) - scale(y_ticks[0])) / (scale(y_ticks[-1]) - scale(y_ticks[0]))
        return _HEIGHT - _BOTTOM - share * (_HEIGHT - _BOTTOM - _TOP)

    marks = [
        f'<path class=grid d="M{_LEFT} {y_at(y):.1f}H{_WIDTH - _RIGHT}"/>'
        f'<text x={_LEFT - 6} y={y_at(y) + 4:.1f} text-anchor="end">{escape(label(y))}</text>'
        for y in y_ticks
    ]
    marks += [f'<text x={x_at(x):.1f} y={_HEIGHT - _BOTTOM + 16} text-anchor="middle">{x:,.0f}</text>' for x in x_ticks]
    marks.append(f'<text x={x_at(x_ticks[-1] / 2):.1f} y={_HEIGHT - 6} text-anchor="middle">{escape(x_label)}</text>')
    for index, points in enumerate(series.values()):
        path = " ".join(f"{x_at(x):.1f},{y_at(y):.1f}" for x, y in (*points[:1], *points))
        marks.append(f'<polyline class="s{index}" points="{path}"/>')
    legend = "".join(f' <span class="s{i}">{escape(name)}</span>' for i, name in enumerate(series) if len(series) > 1)
    return (
        f"<figure><figcaption>{escape(title)}{legend}</figcaption>"
        f'<svg role="img" aria-label="{escape(title)}" viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(marks)}</svg></figure>'
    )


def _ticks(top: float) -> list[float]:
    top = top if top > _TINY else 1.0
    unit = 10.0 ** math.floor(math.log10(top / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= top)
    return [step * index for index in range(math.ceil(top / step) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 2)
    if len(powers) > 5:
        stride = math.ceil(len(powers) / 6)
        return [10.0**power for power in range(powers.start, powers.stop + stride - 1, stride)]
    ticks = [factor * 10.0**power for power in powers for factor in (1, 3)]
    first = max((tick for tick in ticks if tick <= low), default=ticks[0])
    last = min(tick for tick in ticks if tick >= high and tick > first)
    return [tick for tick in ticks if first <= tick <= last]
