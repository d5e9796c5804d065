"""One code context, inside a sandbox. Its argument is the language.

Each line of input is a request, {"code": ..., "env": {...}}. The answer is lines of JSON as E2B's
SDKs read them, and then a NUL. One NUL also says that it is ready. SIGINT interrupts the code.
"""

import ast
import base64
import importlib
import io
import json
import linecache
import os
import queue
import re
import signal
import socket
import sys
import tempfile
import threading
import traceback
from typing import Any, Dict, Optional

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
    ("json", "application/json", "_repr_json_"),
    ("javascript", "application/javascript", "_repr_javascript_"),
]
KERNELS = {"python": "python3", "js": "javascript", "r": "ir"}

# Private copies of stdin and stdout, which the code and its children do not get.
REQUESTS, ANSWERS = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
ANSWERING = threading.Lock()


def put(data: bytes) -> None:
    held = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        with ANSWERING:
            ANSWERS.write(data)
            ANSWERS.flush()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, held)


def answer(kind: str, **fields: Any) -> None:
    put(json.dumps({"type": kind, **fields}, default=repr).encode() + b"\n")


def answer_result(bundle: Dict[str, Any], is_main: bool) -> None:
    found = {name: bundle[mime] for name, mime, _ in FORMATS if mime in bundle}
    answer("result", is_main_result=is_main, **found)


def answer_error(name: str, value: str, trace: str) -> None:
    answer("error", name=name, value=value, traceback=re.sub(r"\x1b\[[0-9;]*m", "", trace))


class Jupyter:
    """A real kernel, over sockets in the sandbox's own temporary directory."""

    def __init__(self, language: str) -> None:
        self.is_python = language == "python"
        self.manager = importlib.import_module("jupyter_client.manager").KernelManager(
            kernel_name=KERNELS.get(language, language),
            transport="ipc",
            ip=os.path.join(tempfile.mkdtemp(prefix="kernel-"), "socket"),
        )
        self.manager.start_kernel()
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready()
        signal.signal(signal.SIGINT, lambda *_: self.manager.interrupt_kernel())

    def run(self, code: str, is_silent: bool) -> None:
        ours = self.client.execute(code, silent=is_silent, allow_stdin=False, stop_on_error=False)
        while True:
            try:
                message = self.client.get_iopub_msg(timeout=0.5)
            except queue.Empty:
                if not self.manager.is_alive():
                    sys.exit("the kernel died")
                continue
            if message["parent_header"].get("msg_id") != ours:
                continue
            if message["content"].get("execution_state") == "idle":
                self.client.get_shell_msg()
                return
            self.translate(message["msg_type"], message["content"])

    def translate(self, kind: str, content: Dict[str, Any]) -> None:
        if kind == "execute_input":
            answer("number_of_executions", execution_count=content["execution_count"])
        elif kind == "stream":
            answer(content["name"], text=content["text"])
        elif kind in ("execute_result", "display_data"):
            answer_result(content["data"], kind == "execute_result")
        elif kind == "error":
            answer_error(content["ename"], content["evalue"], "\n".join(content["traceback"]))

    def set_variables(self, values: Dict[str, Optional[str]]) -> None:
        if not self.is_python:
            raise ValueError("only Python code can be given variables")
        for name, value in values.items():
            step = f"pop({name!r}, 0)" if value is None else f"update({{{name!r}: {value!r}}})"
            self.run(f"__import__('os').environ.{step}", True)


class Plain:
    """For a sandbox with Python and no Jupyter: the code runs in this process."""

    def __init__(self) -> None:
        self.names: Dict[str, Any] = {"__name__": "__main__", "display": self.show}
        self.count, self.is_running = 0, False
        self.mark, self.drained = os.urandom(8).hex().encode(), threading.Semaphore(0)
        os.environ.setdefault("MPLBACKEND", "agg")
        signal.signal(signal.SIGINT, self.interrupt)
        self.marks = [self.capture(1, "stdout"), self.capture(2, "stderr")]

    def interrupt(self, *_: Any) -> None:
        if self.is_running:
            raise KeyboardInterrupt

    def capture(self, number: int, kind: str) -> int:
        """A pipe, so that what children write is caught too."""
        source, sink = os.pipe()
        os.dup2(sink, number)

        def pass_on() -> None:
            lines = os.fdopen(source, "rb")
            for line in iter(lambda: lines.readline(1 << 20), b""):
                text, mark, _ = line.partition(self.mark)
                if text:
                    answer(kind, text=text.decode(errors="replace"))
                if mark:
                    self.drained.release()

        threading.Thread(target=pass_on, daemon=True).start()
        return sink

    def show(self, value: Any, is_main: bool = False) -> None:
        bundle = {"text/plain": repr(value)}
        for _, mime, method in FORMATS[1:]:
            offer = None if isinstance(value, type) else getattr(value, method, None)
            form = offer() if callable(offer) else None
            if form is not None:
                bundle[mime] = base64.b64encode(form).decode() if isinstance(form, bytes) else form
        answer_result(bundle, is_main)

    def show_figures(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None:
            return
        for figure in map(pyplot.figure, pyplot.get_fignums()):
            image = io.BytesIO()
            figure.savefig(image, format="png")
            png = base64.b64encode(image.getvalue()).decode()
            answer_result({"text/plain": repr(figure), "image/png": png}, False)
        pyplot.close("all")

    def evaluate(self, code: str) -> None:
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
                self.show(value, True)
        self.show_figures()

    def run(self, code: str, is_silent: bool) -> None:
        self.count += 1
        answer("number_of_executions", execution_count=self.count)
        try:
            self.is_running = True
            self.evaluate(code)
            self.is_running = False
        except BaseException as error:
            self.is_running = False
            answer_error(type(error).__name__, str(error), traceback.format_exc())
        for sink in self.marks:
            os.write(sink, self.mark + b"\n")
            self.drained.acquire()

    def set_variables(self, values: Dict[str, Optional[str]]) -> None:
        for name, value in values.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def start(language: str) -> Any:
    # Modules in the workspace must not shadow those of Jupyter.
    search, sys.path = sys.path, [each for each in sys.path if each]
    try:
        if language == "python":
            importlib.import_module("ipykernel")
        socket.socket(socket.AF_UNIX).close()  # fails on a backend that shares the host
        return Jupyter(language)
    except (ImportError, KeyError, OSError):
        if language != "python":
            sys.exit(f"the sandbox has no Jupyter kernel for {language}")
        sys.path = search
        return Plain()


def main() -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    engine = start(sys.argv[1])
    put(b"\0")
    for line in REQUESTS:
        request = json.loads(line)
        try:
            if request["env"]:
                before = {name: os.environ.get(name) for name in request["env"]}
                engine.set_variables(request["env"])
            engine.run(request["code"], False)
            if request["env"]:
                engine.set_variables(before)
        except ValueError as error:
            answer_error("ValueError", str(error), "")
        put(b"\0")


main()
