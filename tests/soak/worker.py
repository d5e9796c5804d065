"""One user's project, random work on it, and a model of what must then be true."""

import json
import os
import random
import signal
import time
from pathlib import Path

from box import TIMEOUT, Box, descendants

SUPERVISOR, GUEST, GATEWAY = "cordon", "cordon-guest", "cordon-gateway"
NO_ROOM = ("No space left", "is full", "filling the disk")
LOOK = """
import glob, json, os
names = filter(os.path.isfile, glob.glob("**", recursive=True))
print(json.dumps({name: open(name).read() for name in names}))
"""


def kill_one(pids, name):
    """Through a pidfd, so that it hits the process whose name was read."""
    for pid in pids:
        try:
            handle = os.pidfd_open(pid)
        except OSError:
            continue
        try:
            if Path(f"/proc/{pid}/comm").read_text() == name + "\n":
                signal.pidfd_send_signal(handle, signal.SIGKILL)
                return True
        except OSError:
            continue
        finally:
            os.close(handle)
    return False


class Worker:
    def __init__(self, box: Box, port, seed, count):
        self.box, self.port, self.draw, self.count = box, port, random.Random(seed), count
        self.real = self.on_host()
        # What the sandbox may hold under each name: more than one version after a killed write.
        self.staged = {name: {text} for name, text in self.real.items()}
        self.serial = 0

    def on_host(self):
        files = (path for path in self.box.project.rglob("*") if not path.is_dir())
        return {str(path.relative_to(self.box.project)): path.read_text() for path in files}

    def step(self):
        kinds = {self.write: 10, self.wreck: 3, self.stay: 2, self.review: 1, self.apply: 1}
        self.draw.choices(list(kinds), list(kinds.values()))[0]()
        assert self.on_host() == self.real, "a real file changed without an apply"

    def patiently(self, *arguments):
        """Only a full disk is a reason to fail."""
        deadline = time.monotonic() + TIMEOUT
        while (result := self.box.cordon(*arguments)).status != 0:
            assert any(words in result.err for words in NO_ROOM), (arguments, result)
            assert time.monotonic() < deadline, result
            time.sleep(0.1)
        return result.out

    def harried(self, *arguments, family=None):
        """Runs Cordon, and every third time kills a part of it at a random moment."""
        with self.box.start([self.box.program, *arguments]) as process:
            if self.draw.random() < 1 / 3:
                victim = self.draw.choice([SUPERVISOR, GUEST, GATEWAY])
                time.sleep(self.draw.expovariate(1 / 0.1))
                top = family or process.pid
                self.count(f"killed: {victim}", kill_one([top, *descendants(top)], victim))
            out, err = process.communicate(timeout=TIMEOUT)
        self.count("met a full disk", any(words in err.decode() for words in NO_ROOM))
        assert process.returncode not in (-signal.SIGSEGV, -signal.SIGABRT), err
        return out.decode()

    def flags(self):
        limits = [[], [], ["--timeout", "1m"], ["--memory", "256M", "--pids", "64"], ["--trace"]]
        return ["--host-port", str(self.port), *self.draw.choice(limits)]

    def change(self, *command, family=None):
        """Writes or deletes one file. Once the command has said so, that must never be lost."""
        self.serial += 1
        name = f"{self.draw.choice(['', 'src/'])}f{self.draw.randrange(12)}"
        text = None if self.draw.random() < 0.25 else f"{self.serial}\n"
        action = f"echo {self.serial} > {name}" if text else f"rm -f {name}"
        script = f"echo > /dev/tcp/127.0.0.1/{self.port}; {action} && echo done; sleep 0.05"
        self.count("runs")
        if self.harried(*command, "--", "bash", "-c", script, family=family) == "done\n":
            self.staged[name] = {text}
            self.count("changes that were confirmed")
        else:
            self.staged.setdefault(name, {None}).update({text, ""})

    def write(self):
        self.change("run", "--name", "main", *self.flags())

    def wreck(self):
        self.count("runs")
        mode = self.draw.choice(["staged", "copy"])
        self.harried("run", "--rm", "--mode", mode, *self.flags(), "sh", "-c", "rm -rf ./* ~/.git*")

    def stay(self):
        self.patiently("create", "--name", "main", *self.flags())
        supervisors = self.box.supervisors()
        for _ in range(3):
            self.change("exec", "main", family=min(supervisors, default=None))
        self.patiently("stop", "--all", "--grace", "0")

    def review(self):
        """Returns the files as the sandbox has them."""
        self.count("runs")
        seen = json.loads(self.patiently("run", "--name", "main", "python3", "-Sc", LOOK))
        for name in seen.keys() | self.staged.keys():
            assert seen.get(name) in self.staged.get(name, ()), f"a staged change is lost: {name}"
        self.staged = {name: {text} for name, text in seen.items()}
        listed = self.patiently("diff", "main", "--name-status").splitlines()
        differing = {name for name, _ in seen.items() ^ self.real.items()}
        assert {line.split("\t")[1] for line in listed} == differing
        return seen

    def apply(self):
        wanted = self.review()
        self.harried("apply", "main")
        self.patiently("ls")
        assert self.on_host() in (self.real, wanted), "an apply was left half done"
        self.patiently("apply", "main")
        self.real = wanted
        self.count("applies")

    def finish(self):
        self.apply()
        assert self.on_host() == self.real
        self.patiently("rm", "main")
        self.patiently("gc", "--older-than", "0")
