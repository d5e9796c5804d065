"""The forms in which a Python value is a result. This runs in the process that has the value."""

import base64
import datetime
import importlib
import math
import sys
from typing import Any, Dict

Bundle = Dict[str, Any]  # a value's forms, by MIME type

JSON, DATA, CHART = "application/json", "e2b/data", "e2b/chart"
# The SDKs' name for each format, its MIME type, and the method by which an object offers it.
FORMATS = [
    ("text", "text/plain", ""),
    ("html", "text/html", "_repr_html_"),
    ("markdown", "text/markdown", "_repr_markdown_"),
    ("svg", "image/svg+xml", "_repr_svg_"),
    ("png", "image/png", "_repr_png_"),
    ("jpeg", "image/jpeg", "_repr_jpeg_"),
    ("pdf", "application/pdf", "_repr_pdf_"),
    ("latex", "text/latex", "_repr_latex_"),
    ("json", JSON, "_repr_json_"),
    ("javascript", "application/javascript", "_repr_javascript_"),
    ("data", DATA, ""),
    ("chart", CHART, ""),
]


def is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing, as a value can only be of a class that is loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null, as do pandas's missing values."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [as_json(item) for item in value]
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if is_instance(value, "numpy", "ndarray") or is_instance(value, "numpy", "generic"):
        if value.dtype.kind not in "mM" and value.dtype.char not in "gG":
            return as_json(value.tolist())
    return str(value)


def structured_form(value: Any, mime: str) -> Any:
    """A list or a dict as JSON, a DataFrame's columns, or a figure's chart. Otherwise None."""
    try:
        if mime == JSON and isinstance(value, (list, dict)):
            return as_json(value)
        if mime == DATA and is_instance(value, "pandas", "DataFrame"):
            return as_json({name: list(column) for name, column in value.items()})
        if mime == CHART and is_instance(value, "matplotlib.figure", "Figure"):
            return as_json(importlib.import_module(".charts", __package__).describe(value))
    except Exception:
        pass  # such as a list that holds itself; the value still has its other forms
    return None


def encoded(form: Any) -> Any:
    return base64.b64encode(form).decode() if isinstance(form, bytes) else form


def bundle_of(value: Any) -> Bundle:
    """What IPython would make of the value, for a sandbox without it."""
    bundle = {"text/plain": repr(value)}
    for _, mime, method in FORMATS[1:]:
        offer = None if isinstance(value, type) else getattr(value, method, None)
        form = offer() if callable(offer) else structured_form(value, mime)
        if form is not None:
            bundle[mime] = encoded(form)
    return bundle
