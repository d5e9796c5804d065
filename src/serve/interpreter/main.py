"""One code context. Its argument is the language.

Each line of input is a request, {"code": ..., "env": {...}}, and answers.py writes what follows.
SIGINT, sent to the process group, interrupts the code.
"""

import json
import os
import shutil
import signal
import sys
from typing import Any, Dict

from . import jupyter, plain, variables
from .answers import Answers
from .engine import Engine


def start(language: str, answers: Answers) -> Engine:
    kernel = jupyter.find_kernel(language)
    if kernel:
        return jupyter.Jupyter(kernel, answers)
    if language == "python":
        return plain.Python(answers)
    program = plain.PROGRAMS.get(language)
    if program and shutil.which(program):
        return plain.Child(language, answers)
    alternative = f", and no {program}" if program else ""
    sys.exit(f"the sandbox has no Jupyter kernel for {language}{alternative}")


class Context:
    def __init__(self, language: str, answers: Answers) -> None:
        self.answers, self.is_interrupted = answers, False
        self.engine = start(language, answers)
        signal.signal(signal.SIGINT, self.interrupt)
        setup = variables.at_start(self.engine.language)
        if setup:
            self.engine.run_quietly(setup)

    def interrupt(self, *_: Any) -> None:
        self.is_interrupted = True
        self.engine.interrupt()

    def execute(self, code: str, values: Dict[str, str]) -> None:
        self.is_interrupted = False
        if not values:
            return self.engine.run(code)
        try:
            setting, restoring = variables.for_one_execution(self.engine.language, values)
        except ValueError as error:
            return self.answers.error("ValueError", str(error), "")
        self.change_variables(setting)
        if not self.is_interrupted:
            self.engine.run(code)
        self.change_variables(restoring)

    def change_variables(self, code: str) -> None:
        """A failure ends the context, or one execution's secret could stay for the next."""
        failure = self.engine.run_quietly(code)
        if failure is not None:
            self.engine.end(f"cannot set or restore the variables: {failure}")


def serve() -> None:
    # Private copies of stdin and stdout, which the code and its children do not get.
    requests, answers = os.fdopen(os.dup(0), "rb"), Answers(os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    context = Context(sys.argv[1], answers)
    answers.close()
    for line in requests:
        request = json.loads(line)
        answers.open()
        context.execute(request["code"], request["env"])
        answers.close()
