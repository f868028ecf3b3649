"""Draws the benchmarks' bar and line charts, as plain SVG files in docs/plots.

A chart has its own background, so that it reads the same on light and dark pages.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from html import escape
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "docs/plots"
# These stay apart for readers who are colour-blind.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777"]
INK, GRID, PAPER = "#222222", "#dddddd", "#ffffff"
WIDTH, MARGIN, ROW = 720, 16, 22
LETTER = 7  # about the width of one, as the viewer chooses the font

Point = tuple[float, float]
Scale = Callable[[float], float]


def number(value: float) -> str:
    """Three digits or more, and no exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Chart:
    """Starts with the title and the legend. `top` is where the free space begins."""

    def __init__(self, title: str, legend: Sequence[str]) -> None:
        if len(legend) > len(COLOURS):
            raise ValueError(f"a chart has at most {len(COLOURS)} series")
        self.title = title
        self.shapes: list[str] = []
        self.text(MARGIN, 22, title, bold=True)
        x, y = MARGIN, 48
        for name, colour in zip(legend if len(legend) > 1 else [], COLOURS, strict=False):
            width = 32 + LETTER * len(name)
            if x + width > WIDTH:
                x, y = MARGIN, y + ROW
            self.box(x, y - 6, 12, 12, colour)
            self.text(x + 17, y, name)
            x += width
        self.top = y + ROW if len(legend) > 1 else y

    def text(
        self, x: float, y: float, text: str, anchor: str = "start", bold: bool = False
    ) -> None:
        style = ' font-weight="bold" font-size="14"' if bold else ""
        place = f'x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}"'
        self.shapes.append(f"<text {place}{style}>{escape(text)}</text>")

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
        self.shapes.append(f'<rect {place} fill="{colour}"/>')

    def line(self, points: Sequence[Point], colour: str, width: int = 1) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        stroke = f'fill="none" stroke="{colour}" stroke-width="{width}"'
        self.shapes.append(f'<polyline points="{path}" {stroke}/>')

    def save(self, name: str, height: float) -> Path:
        size = f'width="{WIDTH}" height="{height:.0f}"'
        lines = [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {height:.0f}"'
            f' role="img" font-family="sans-serif" font-size="12" fill="{INK}">',
            f"<title>{escape(self.title)}</title>",
            f'<rect {size} rx="6" fill="{PAPER}"/>',
            *self.shapes,
            "</svg>\n",
        ]
        FOLDER.mkdir(exist_ok=True)
        path = FOLDER / f"{name}.svg"
        path.write_text("\n".join(lines), encoding="utf-8")
        return path


def bars(
    name: str,
    title: str,
    unit: str,
    groups: Mapping[str, Mapping[str, float]],
    stacked: bool = False,
) -> Path:
    """Horizontal bars from zero: `groups[label][series]`. A group need not have every series."""
    series = list(dict.fromkeys(key for values in groups.values() for key in values))
    chart = Chart(title, series)
    rows = [
        (label if at == 0 else "", row)
        for label, values in groups.items()
        for at, row in enumerate([values] if stacked else [{k: v} for k, v in values.items()])
    ]
    most = max(sum(row.values()) for _, row in rows) or 1
    left = MARGIN + LETTER * max(map(len, groups)) + 8
    room = WIDTH - left - MARGIN - LETTER * len(f"{number(most)} {unit}")
    y = chart.top - 8
    for label, row in rows:
        y += 8 if label else 0
        chart.text(left - 8, y + 9, label, "end")
        x = float(left)
        for key, value in row.items():
            chart.box(x, y, room * value / most, 18, COLOURS[series.index(key)])
            x += room * value / most
        chart.text(x + 6, y + 9, f"{number(sum(row.values()))} {unit}")
        y += ROW
    return chart.save(name, y + MARGIN)


def axis(values: Sequence[float], start: float, end: float, log: bool) -> tuple[list[float], Scale]:
    """Round ticks that span the values, and where a value lies between `start` and `end`."""
    if log:
        first = math.floor(math.log10(min(values)))
        last = max(math.ceil(math.log10(max(values))), first + 1)
        ticks = [10.0**power for power in range(first, last + 1)]
        return ticks, lambda at: start + (end - start) * (math.log10(at) - first) / (last - first)
    low, high = min(0, *values), max(0, *values)
    rough = (high - low or 1) / 6
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    ticks = [step * count for count in range(first, last + 1)]
    return ticks, lambda at: start + (end - start) * (at / step - first) / (last - first)


def lines(
    name: str,
    title: str,
    x_label: str,
    y_label: str,
    series: Mapping[str, Sequence[Point]],
    log_x: bool = False,
    log_y: bool = False,
) -> Path:
    """An axis includes zero, unless it is logarithmic: its values must then be positive."""
    chart = Chart(title, list(series))
    left, right, top = 76, WIDTH - 44, chart.top + ROW
    bottom = top + 240
    points = [point for line in series.values() for point in line]
    x_ticks, x_at = axis([x for x, _ in points], left, right, log_x)
    y_ticks, y_at = axis([y for _, y in points], bottom, top, log_y)
    for tick in x_ticks:
        chart.line([(x_at(tick), top), (x_at(tick), bottom)], GRID)
        chart.text(x_at(tick), bottom + 14, number(tick), "middle")
    for tick in y_ticks:
        chart.line([(left, y_at(tick)), (right, y_at(tick))], GRID)
        chart.text(left - 8, y_at(tick), number(tick), "end")
    chart.text(MARGIN, chart.top, y_label)
    chart.text((left + right) / 2, bottom + 36, x_label, "middle")
    for line, colour in zip(series.values(), COLOURS, strict=False):
        placed = [(x_at(x), y_at(y)) for x, y in line]
        chart.line(placed, colour, 2)
        for x, y in placed if len(placed) <= 30 else []:
            chart.box(x - 3, y - 3, 6, 6, colour)
    return chart.save(name, bottom + 56)
