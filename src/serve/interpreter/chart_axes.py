"""Turns the numbers on a matplotlib axis back into the dates and categories that they stand for."""

import importlib
import math
from typing import Any, List, Optional


class Axis:
    def __init__(self, axis: Any) -> None:
        self.axis, self.label = axis, str(axis.get_label_text())
        self.ticks = [float(tick) for tick in axis.get_majorticklocs()]
        self.tick_labels = list(axis.get_major_formatter().format_ticks(self.ticks))
        converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
        kind = type(converter).__name__
        # pandas draws a regular time series as the ordinals of periods.
        self.period = getattr(axis.axes, "freq", None) if axis.axis_name == "x" else None
        self.categories = {
            place: name for name, place in getattr(axis.units, "_mapping", {}).items()
        }
        self.has_named_ticks = type(axis.get_major_locator()).__name__ == "FixedLocator"
        self.scale = str(axis.get_scale())
        if "Date" in kind or "Period" in kind:
            self.scale = "datetime"
        elif self.categories:
            self.scale = "categorical"

    def date_at(self, place: float) -> str:
        if self.period:
            period = importlib.import_module("pandas").Period(ordinal=int(place), freq=self.period)
            return str(period.to_timestamp().isoformat())
        zone = self.axis.units
        date = importlib.import_module("matplotlib.dates").num2date(place, zone)
        return str((date if zone else date.replace(tzinfo=None)).isoformat())

    def value_at(self, place: Optional[float]) -> Any:
        if place is None or not math.isfinite(place):
            return None
        if self.scale == "datetime":
            return self.date_at(place)
        return self.categories.get(place, place)

    def tick_values(self) -> List[Any]:
        return (
            [self.date_at(tick) for tick in self.ticks] if self.scale == "datetime" else self.ticks
        )

    def name_at(self, place: float) -> str:
        """The label of a bar or a box. One in a group stands beside its tick, and not on it."""
        if self.scale == "datetime":
            return self.date_at(place)
        if self.categories:
            _, name = min((abs(each - place), name) for each, name in self.categories.items())
            return str(name)
        if self.has_named_ticks and self.ticks:
            distance, label = min(zip((abs(tick - place) for tick in self.ticks), self.tick_labels))
            if distance < 0.5 and label:
                return str(label)
        return f"{place:.12g}"
