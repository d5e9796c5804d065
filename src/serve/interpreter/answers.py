"""The answer to a request: lines of JSON as E2B's SDKs read them, and then a NUL.

One NUL also says that the context is ready.
"""

import json
import os
import re
import signal
import threading
import time
from typing import Any, BinaryIO

from .formats import FORMATS, Bundle

NAMES = {mime: name for name, mime, _ in FORMATS}


class Answers:
    def __init__(self, stream: BinaryIO) -> None:
        self.stream, self.lock, self.is_open = stream, threading.Lock(), False
        self.is_ready = False
        self.diagnostics = os.dup(2)  # the server's, even after the code's stderr is captured

    def tell_server(self, text: str) -> None:
        """The server reports this if the context ends or does not start."""
        os.write(self.diagnostics, text.encode(errors="replace"))

    def open(self) -> None:
        self.is_open = True

    def close(self) -> None:
        """What the code's threads and children print between requests is dropped."""
        with self.lock:
            self.is_open, self.is_ready = False, True
            self.stream.write(b"\0")
            self.stream.flush()

    def put(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"type": kind, **fields}, default=repr).encode() + b"\n"
        held = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            with self.lock:
                if self.is_open:
                    self.stream.write(line)
                    self.stream.flush()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, held)

    def count(self, number: int) -> None:
        self.put("number_of_executions", execution_count=number)

    def output(self, stream: str, text: str) -> None:
        if not self.is_ready:
            self.tell_server(text)
        self.put(stream, text=text, timestamp=int(time.time() * 1e9))

    def result(self, bundle: Bundle, is_main: bool) -> None:
        fields = {NAMES[mime]: form for mime, form in bundle.items() if mime in NAMES}
        extra = {mime: form for mime, form in bundle.items() if mime not in NAMES}
        if extra:
            fields["extra"] = extra
        # E2B shows a string without the quotes around it.
        text = fields.get("text")
        if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
            fields["text"] = text[1:-1]
        self.put("result", is_main_result=is_main, **fields)

    def error(self, name: str, value: str, trace: str) -> None:
        self.put("error", name=name, value=value, traceback=re.sub(r"\x1b\[[0-9;]*m", "", trace))
