"""Runs code in a Jupyter kernel, over sockets in the sandbox's own temporary directory."""

import ctypes
import importlib
import importlib.util
import os
import queue
import signal
import socket
import tempfile
from typing import Any, Dict, Iterator, NamedTuple, Optional, Tuple

from . import SOURCES
from .answers import Answers
from .engine import Engine

PR_SET_PDEATHSIG = 1


class Kernel(NamedTuple):
    name: str
    language: str


def find_kernel(wanted: str) -> Optional[Kernel]:
    """By the name of its specification, or else by its language."""
    try:
        socket.socket(socket.AF_UNIX).close()  # fails on a backend that shares the host
        if wanted == "python" and not importlib.util.find_spec("ipykernel"):
            return None
        specifications = importlib.import_module("jupyter_client.kernelspec").KernelSpecManager()
    except (ImportError, OSError):
        return None
    if wanted == "python":
        return Kernel("python3", "python")
    # Reading the specification of python3 would import all of IPython.
    specifications.ensure_native_kernel = False
    names = set(specifications.find_kernel_specs())
    for name in [wanted] if wanted in names else sorted(names - {"python3"}):
        language = specifications.get_kernel_spec(name).language.lower()
        if wanted in (name, language):
            return Kernel(name, language)
    return None


def die_with_parent() -> None:
    """A kernel has a session of its own, so killing the context's process group misses it."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))


class Jupyter(Engine):
    def __init__(self, kernel: Kernel, answers: Answers) -> None:
        super().__init__(kernel.language, answers)
        self.is_running = False
        address = {"transport": "ipc", "ip": os.path.join(tempfile.mkdtemp(prefix="kernel-"), "s")}
        if kernel.language == "java":  # its ZeroMQ has no Unix sockets
            address = {"transport": "tcp", "ip": "127.0.0.1"}
        manager = importlib.import_module("jupyter_client.manager").KernelManager
        self.manager = manager(kernel_name=kernel.name, **address)
        self.manager.start_kernel(preexec_fn=die_with_parent)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready()
        if kernel.language == "python":
            program = f"{SOURCES['__init__.py']}\ninstall({SOURCES!r}, 'ipython').extend()"
            failure = self.run_quietly(f"exec({program!r}, {{'__name__': 'loader'}})")
            if failure is not None:
                self.end(f"cannot prepare the kernel: {failure}")

    def messages(self, code: str, is_silent: bool) -> Iterator[Tuple[str, Dict[str, Any]]]:
        """The last one is the reply."""
        ours = self.client.execute(code, silent=is_silent, allow_stdin=False, stop_on_error=False)
        for receive in (self.client.get_iopub_msg, self.client.get_shell_msg):
            while True:
                message = self.wait_for(receive)
                if message["parent_header"].get("msg_id") != ours:
                    continue
                kind, content = message["msg_type"], message["content"]
                yield kind, content
                if kind == "execute_reply" or content.get("execution_state") == "idle":
                    break

    def wait_for(self, receive: Any) -> Any:
        while True:
            try:
                return receive(timeout=0.5)
            except queue.Empty:
                if not self.manager.is_alive():
                    process = getattr(self.manager, "provisioner", None)
                    process = process.process if process else self.manager.kernel
                    self.end_after("the kernel", process.returncode)

    def run(self, code: str) -> None:
        self.is_running = True
        for kind, content in self.messages(code, False):
            if kind == "execute_input":
                self.answers.count(content["execution_count"])
            elif kind == "stream":
                self.answers.output(content["name"], content["text"])
            elif kind in ("execute_result", "display_data"):
                self.answers.result(content["data"], kind == "execute_result")
            elif kind == "error":
                trace = "\n".join(content["traceback"])
                self.answers.error(content["ename"], content["evalue"], trace)
        self.is_running = False

    def run_quietly(self, code: str) -> Optional[str]:
        _, reply = list(self.messages(code, True))[-1]
        return None if reply["status"] == "ok" else str(reply.get("evalue", reply["status"]))

    def interrupt(self) -> None:
        if self.is_running:
            self.manager.interrupt_kernel()
