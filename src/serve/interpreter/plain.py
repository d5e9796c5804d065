"""Runs code without Jupyter: Python in this process, and JavaScript or bash in a child."""

import ast
import codecs
import json
import linecache
import os
import re
import subprocess
import sys
import threading
import traceback
import types
from typing import Any, Dict, Iterator, Optional

from . import SOURCES
from .answers import Answers
from .engine import Engine
from .formats import Bundle, bundle_of, is_instance
from .hooks import figure_bundle, publish_figures, publish_images

PROGRAMS = {"javascript": "node", "typescript": "node", "bash": "bash"}
DRIVERS = {"node": ("-e", "node_driver.js"), "bash": ("-c", "bash_driver.sh")}


def without_indent(code: str) -> str:
    """As IPython does, takes the first line's indent from each line that has it."""
    first = re.search(r"^([ \t]*)\S", code, re.MULTILINE)
    return re.sub(f"(?m)^{first.group(1)}", "", code) if first else code


class Capture:
    """Makes stdout and stderr pipes, so that what children write is caught too."""

    def __init__(self, answers: Answers) -> None:
        self.answers, self.drained = answers, threading.Semaphore(0)
        self.mark = os.urandom(8).hex().encode()
        self.sinks = [self.redirect(1, "stdout"), self.redirect(2, "stderr")]

    def redirect(self, number: int, name: str) -> int:
        source, sink = os.pipe()
        os.dup2(sink, number)
        threading.Thread(target=self.pass_on, args=(source, name), daemon=True).start()
        return sink

    def pass_on(self, source: int, name: str) -> None:
        lines, decoder = os.fdopen(source, "rb"), codecs.getincrementaldecoder("utf-8")("replace")
        held = b""
        for line in iter(lambda: lines.readline(1 << 20), b""):
            text, mark, _ = (held + line).partition(self.mark)
            # A line that is longer than one read may end in the first part of the mark.
            kept = len(text) if line.endswith(b"\n") or mark else len(text) - len(self.mark)
            held, decoded = text[kept:], decoder.decode(text[:kept])
            if decoded:
                self.answers.output(name, decoded)
            if mark:
                self.drained.release()

    def drain(self) -> None:
        """Returns when all that was written so far has been answered."""
        for sink in self.sinks:
            os.write(sink, self.mark + b"\n")
            self.drained.acquire()


class Plain(Engine):
    def __init__(self, language: str, answers: Answers) -> None:
        super().__init__(language, answers)
        self.capture, self.count = Capture(answers), 0

    def run(self, code: str) -> None:
        self.count += 1
        self.answers.count(self.count)
        self.evaluate(code)
        self.capture.drain()

    def evaluate(self, code: str) -> None:
        raise NotImplementedError


class Python(Plain):
    def __init__(self, answers: Answers) -> None:
        super().__init__("python", answers)
        self.is_running = False
        # A module, so that pickle finds the code's own classes.
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.names = vars(module)
        self.names["display"] = self.display
        os.environ.setdefault("MPLBACKEND", "agg")
        publish_images(self.publish)
        self.show_figures = publish_figures(self.publish)
        sys.path.insert(0, "")

    def interrupt(self) -> None:
        if self.is_running:
            raise KeyboardInterrupt

    def publish(self, bundle: Bundle) -> None:
        self.answers.result(bundle, False)

    def display(self, *values: Any, raw: bool = False) -> None:
        for value in values:
            is_figure = is_instance(value, "matplotlib.figure", "Figure")
            self.publish(value if raw else figure_bundle(value) if is_figure else bundle_of(value))

    def evaluate_cell(self, code: str) -> None:
        name = f"<cell {self.count}>"
        linecache.cache[name] = (len(code), None, code.splitlines(True), name)
        tree = ast.parse(code, name)
        last = tree.body[-1] if tree.body else None
        if isinstance(last, ast.Expr):
            tree.body.pop()
        exec(compile(tree, name, "exec"), self.names)
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), name, "eval"), self.names)
            if value is not None:
                self.answers.result(bundle_of(value), True)
        self.show_figures()

    def evaluate(self, code: str) -> None:
        try:
            self.is_running = True
            self.evaluate_cell(without_indent(code))
            self.is_running = False
        except BaseException as error:
            self.is_running = False
            self.answers.error(type(error).__name__, str(error), traceback.format_exc())

    def run_quietly(self, code: str) -> Optional[str]:
        try:
            exec(code, {})
        except Exception as error:
            return str(error)
        return None


class Child(Plain):
    """The driver's arguments are the language, and the descriptors for requests and replies.

    A request is code and a NUL. Its reply is lines of JSON, each with a result's `bundle` or an
    error's `name`, `value` and `trace`, and then an empty line. One says that the driver is ready.
    """

    def __init__(self, language: str, answers: Answers) -> None:
        super().__init__(language, answers)
        self.program = PROGRAMS[language]
        option, driver = DRIVERS[self.program]
        (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()
        theirs = (their_input, their_output)
        command = [self.program, option, SOURCES[driver], language, *map(str, theirs)]
        self.process = subprocess.Popen(command, pass_fds=theirs)
        for descriptor in theirs:
            os.close(descriptor)
        self.requests, self.replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        list(self.read_replies())

    def read_replies(self) -> Iterator[Dict[str, Any]]:
        for line in self.replies:
            if line == b"\n":
                return
            yield json.loads(line)
        self.capture.drain()
        self.end_after(self.program, self.process.wait())

    def ask(self, code: str) -> Iterator[Dict[str, Any]]:
        if "\0" in code:
            return iter([{"name": "ValueError", "value": "the code holds a NUL", "trace": ""}])
        try:
            self.requests.write(code.encode(errors="replace") + b"\0")
            self.requests.flush()
        except BrokenPipeError:
            pass  # reading finds out how the driver has ended
        return self.read_replies()

    def evaluate(self, code: str) -> None:
        for reply in self.ask(code):
            self.capture.drain()
            if "bundle" in reply:
                self.answers.result(reply["bundle"], True)
            else:
                self.answers.error(reply["name"], reply["value"], reply["trace"])

    def run_quietly(self, code: str) -> Optional[str]:
        errors = [reply["value"] for reply in self.ask(code) if "bundle" not in reply]
        return errors[0] if errors else None
