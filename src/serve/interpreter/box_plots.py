"""Reads a box plot's statistics from its shapes, as matplotlib keeps no other record of them."""

import math
from typing import Any, Dict, List, Optional, Tuple

from .formats import is_instance

Shape = List[List[float]]  # its points, each a place among the boxes and a value
Box = Dict[str, Any]


def is_at(place: float, centre: float) -> bool:
    return math.isclose(place, centre, rel_tol=1e-12, abs_tol=1e-9)


def middle(shape: Shape) -> float:
    places = [place for place, _ in shape]
    return (min(places) + max(places)) / 2


def box_at(centre: float, strokes: List[Shape], markers: List[Shape]) -> Optional[Box]:
    strokes = [stroke for stroke in strokes if is_at(middle(stroke), centre)]
    # A whisker runs from a quartile outwards. The strokes across come in the order of drawing:
    # two caps if there are any, the median, and perhaps the mean.
    whiskers = [(start[1], end[1]) for start, end in strokes if start[0] == end[0]]
    across = [start[1] for start, end in strokes if start[0] != end[0] and start[1] == end[1]]
    if len(whiskers) != 2 or not across:
        return None
    (first, lowest), (third, highest) = whiskers
    # The mean's marker, if it has one, is drawn before the outliers.
    own = [shape for shape in markers if all(is_at(place, centre) for place, _ in shape)]
    return {
        "min": lowest,
        "first_quartile": first,
        "median": across[2 if len(across) > 2 else 0],
        "third_quartile": third,
        "max": highest,
        "outliers": [value for _, value in (own or [[]])[-1] if not lowest <= value <= highest],
    }


def find_boxes(axes: Any, is_horizontal: bool) -> List[Tuple[float, Box]]:
    """Each box, with its place."""

    def shape_of(points: Any) -> Shape:
        return list((points[:, ::-1] if is_horizontal else points).tolist())

    drawn = [shape_of(line.get_xydata()) for line in axes.lines if line.get_linestyle() != "None"]
    markers = [shape_of(line.get_xydata()) for line in axes.lines if line.get_linestyle() == "None"]
    outlines = [shape for shape in drawn if len(shape) in (5, 11) and shape[0] == shape[-1]]
    for patch in axes.patches:
        if is_instance(patch, "matplotlib.patches", "PathPatch"):
            outlines.append(shape_of(patch.get_path().vertices[:-1]))  # the last only closes it
    strokes = [shape for shape in drawn if len(shape) == 2]
    markers = [shape for shape in markers if shape]
    centres = [middle(outline) for outline in outlines if outline]
    found = [(centre, box_at(centre, strokes, markers)) for centre in centres]
    return [(centre, box) for centre, box in found if box]
