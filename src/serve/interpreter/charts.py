"""Describes a matplotlib figure as the SDKs' `chart`, from the artists that were drawn."""

import re
from typing import Any, Dict, List, Optional

from .box_plots import find_boxes
from .chart_axes import Axis
from .formats import is_instance

Chart = Dict[str, Any]


def describe(figure: Any) -> Optional[Chart]:
    plots = [axes for axes in figure.axes if axes.get_visible() and not is_colorbar(axes)]
    charts = [describe_axes(axes) for axes in plots]
    heading = getattr(figure, "_suptitle", None)
    title = heading.get_text() if heading else None
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    return {**charts[0], "title": charts[0]["title"] or title} if charts else None


def is_colorbar(axes: Any) -> bool:
    return axes.get_label() == "<colorbar>" or hasattr(axes, "_colorbar")


def describe_axes(axes: Any) -> Chart:
    titles = [axes.get_title(place) for place in ("center", "left", "right")]
    chart: Chart = {"type": "unknown", "title": next(filter(None, titles), None), "elements": []}
    if axes.name != "rectilinear" or axes.images:
        return chart
    # Boxes come before lines, which they are made of, and bars before their error bars.
    for recognise in (as_pie, as_bars, as_boxes, as_points):
        found = recognise(axes)
        if found:
            return {**chart, **found}
    return chart


def labels(x: Axis, y: Axis) -> Chart:
    fields = {}
    for letter, axis in (("x", x), ("y", y)):
        unit = re.search(r"\s[(\[]([^()\[\]]+)[)\]]\s*$", axis.label)
        fields[f"{letter}_label"] = axis.label or None
        fields[f"{letter}_unit"] = unit.group(1) if unit else None
    return fields


def name_of(artist: Any, fallback: str) -> str:
    """Matplotlib's own labels begin with an underscore."""
    label = str(artist.get_label() or "_")
    return fallback if label.startswith("_") else label


def as_pie(axes: Any) -> Optional[Chart]:
    slices = [
        {
            "label": wedge.get_label(),
            # Older releases compute the shares in single precision.
            "angle": round(float(abs(wedge.theta2 - wedge.theta1)), 4),
            "radius": wedge.r,
        }
        for wedge in axes.patches
        if is_instance(wedge, "matplotlib.patches", "Wedge")
    ]
    return {"type": "pie", "elements": slices} if slices else None


def categories_first(axes: Any, is_horizontal: bool) -> List[Axis]:
    """Bars and boxes are described as if they stood upright."""
    both = [Axis(axes.xaxis), Axis(axes.yaxis)]
    return both[::-1] if is_horizontal else both


def as_bars(axes: Any) -> Optional[Chart]:
    kind = ("matplotlib.container", "BarContainer")
    groups = [group for group in axes.containers if is_instance(group, *kind) and len(group) > 0]
    if not groups:
        return None
    is_horizontal = getattr(groups[0], "orientation", None) == "horizontal"
    categories, values = categories_first(axes, is_horizontal)
    bars = []
    for index, group in enumerate(groups):
        name = name_of(group, name_of(group[0], f"Group {index}"))  # a histogram's is on a bar
        for bar in group:
            sizes = [bar.get_width(), bar.get_height()]
            breadth, value = sizes[::-1] if is_horizontal else sizes
            centre = (bar.get_y() if is_horizontal else bar.get_x()) + breadth / 2
            bars.append({"label": categories.name_at(centre), "group": name, "value": value})
    return {"type": "bar", **labels(categories, values), "elements": bars}


def as_boxes(axes: Any) -> Optional[Chart]:
    for is_horizontal in (False, True):
        boxes = find_boxes(axes, is_horizontal)
        if boxes:
            categories, values = categories_first(axes, is_horizontal)
            elements = [{"label": categories.name_at(place), **box} for place, box in boxes]
            return {"type": "box_and_whisker", **labels(categories, values), "elements": elements}
    return None


def as_points(axes: Any) -> Optional[Chart]:
    # Rules such as `axhline` are not in the data's coordinates, and error bars' caps are no series.
    caps = [cap for group in axes.containers if hasattr(group, "has_yerr") for cap in group[1]]
    lines = [each for each in axes.lines if each.get_transform() == axes.transData]
    series = [(line, line.get_xydata().tolist()) for line in lines if line not in caps]
    for each in axes.collections:
        if is_instance(each, "matplotlib.collections", "PathCollection"):
            series.append((each, each.get_offsets().tolist()))
    series = [(artist, points) for artist, points in series if points]
    if not series:
        return None
    is_line = all(artist in lines and artist.get_linestyle() != "None" for artist, _ in series)
    x, y = Axis(axes.xaxis), Axis(axes.yaxis)
    chart: Chart = {"type": "line" if is_line else "scatter", **labels(x, y)}
    for letter, axis in (("x", x), ("y", y)):
        chart[f"{letter}_scale"] = axis.scale
        chart[f"{letter}_ticks"] = axis.tick_values()
        chart[f"{letter}_tick_labels"] = axis.tick_labels
    chart["elements"] = [
        {
            "label": name_of(artist, f"{'Line' if is_line else 'Group'} {index}"),
            "points": [(x.value_at(across), y.value_at(up)) for across, up in points],
        }
        for index, (artist, points) in enumerate(series)
    ]
    return chart
