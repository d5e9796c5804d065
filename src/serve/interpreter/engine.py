"""What runs a context's code."""

import os
from typing import NoReturn, Optional

from .answers import Answers


class Engine:
    def __init__(self, language: str, answers: Answers) -> None:
        self.language, self.answers = language, answers

    def run(self, code: str) -> None:
        """Runs a client's code, and answers with all that it produces."""
        raise NotImplementedError

    def run_quietly(self, code: str) -> Optional[str]:
        """Runs code that counts as no execution. Returns its error, if any."""
        raise NotImplementedError

    def interrupt(self) -> None:
        """Called from the handler of SIGINT, whether or not any code runs."""

    def end(self, reason: str) -> NoReturn:
        self.answers.tell_server(f"{reason}\n")
        os._exit(1)

    def end_after(self, program: str, status: int) -> NoReturn:
        """`status` is a return code of the module subprocess."""
        how = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
        self.end(f"{program} {how}")
