"""Runs in an IPython kernel, and adds the forms and results that E2B's kernel gives."""

import importlib
from typing import Any

from .formats import CHART, DATA, JSON, structured_form
from .hooks import publish_images


def extend() -> None:
    shell = importlib.import_module("IPython").get_ipython()
    display = shell.display_formatter
    base: Any = importlib.import_module("IPython.core.formatters").BaseFormatter

    def add_formatter(mime: str) -> None:
        previous = display.formatters.get(mime)

        def call(formatter: Any, value: Any) -> Any:
            offered = base.__call__(formatter, value) if previous is None else previous(value)
            return structured_form(value, mime) if offered is None else offered

        members = {"__call__": call, "print_method": "_repr_nothing_"}
        display.formatters[mime] = type("Formatter", (base,), members)(parent=display)

    for mime in (JSON, DATA, CHART):
        add_formatter(mime)
    display.formatters["text/plain"].max_seq_length = 0  # or a long list would be cut short
    publish_images(shell.display_pub.publish)
