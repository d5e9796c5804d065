"""A throwaway home, project and state directory, and ways to act in them inside and outside."""

import json
import os
import re
import stat
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pexpect

REPOSITORY = Path(__file__).resolve().parents[2]
UNUSED_ID = 61234
PYTHON = "/usr/bin/python3"
# So that no test falls back on an engine of the machine's, or tidies one.
NO_ENGINES = {
    "DOCKER_HOST": "unix:///nonexistent/docker.sock",
    "CONTAINERD_ADDRESS": "/nonexistent/containerd.sock",
    "CONTAINER_HOST": "unix:///nonexistent/podman.sock",
    "CORDON_VM_QEMU": "/nonexistent/qemu",
}
# What must enforce --memory, where the machine is known to have it.
ENFORCER = os.environ.get("CORDON_TEST_ENFORCER")
# Emulated machines are far slower.
TIMEOUT = float(os.environ.get("CORDON_TEST_TIMEOUT", "60"))


@dataclass
class Result:
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode(errors="surrogateescape")

    def ok(self):
        assert self.status == 0, f"status {self.status}\n{self.out}\n{self.err}"
        return self.out

    def refused(self, *words):
        """Cordon's own refusal: status 125 and one line that has all of `words`."""
        assert self.status == 125, f"status {self.status}\n{self.out}\n{self.err}"
        assert self.err.startswith("cordon: ") and self.err.count("\n") == 1, self.err
        for word in words:
            assert str(word) in self.err


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def descendants(pid):
    parents = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            parents[int(entry.name)] = int(
                (entry / "stat").read_text().rsplit(")", 1)[1].split()[1]
            )
        except OSError:
            continue
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family[1:]


def sandboxed(pid):
    """The descendants, without the helpers that the supervisor forks beside its sandbox."""
    names = {}
    for each in descendants(pid):
        with suppress(OSError):
            names[each] = Path(f"/proc/{each}/comm").read_text()
    helpers = ("cordon\n", "cordon-watchdog\n", "cordon-follower\n")
    return [each for each, name in names.items() if name not in helpers]


def cordon_cgroups():
    """Unlike a glob, a walk gets past a cgroup that someone else removes meanwhile."""
    directories = (Path(directory) for directory, _, _ in os.walk("/sys/fs/cgroup"))
    return {directory for directory in directories if directory.name.startswith("cordon")}


def process_state(pid):
    """'S', 'T' and so on; None for one that has ended."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]
    except OSError:
        return None
    return None if state == "Z" else state


def tree_of(root, skip=()):
    """Every entry's type, mode and content, by relative path."""
    found = {}
    for directory, directories, files in os.walk(root):
        directories[:] = [name for name in directories if name not in skip]
        for name in directories + files:
            path = Path(directory, name)
            mode = path.lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                content = path.read_bytes()
            found[str(path.relative_to(root))] = (oct(mode), content)
    return found


def attempt(statement, imports="os"):
    """Python code that prints "done", or the name of the errno that `statement` meets."""
    return (
        f"import errno, {imports}\n"
        f"try:\n    {statement}\n    print('done', end='')\n"
        "except OSError as error:\n    print(errno.errorcode[error.errno], end='')"
    )


def system_call(*arguments):
    """The same for a raw system call."""
    return (
        "import ctypes, errno\n"
        "libc = ctypes.CDLL(None, use_errno=True)\n"
        f"result = libc.syscall(*[ctypes.c_long(value) for value in {list(arguments)}])\n"
        "print('done' if result >= 0 else errno.errorcode[ctypes.get_errno()], end='')"
    )


class Box:
    # The conformance suite sets these three.
    backend = "namespace"
    is_apart = False  # the workload is not among the descendants of Cordon's process
    notice = "^$"  # what the backend says at every start, which `call` drops

    def __init__(self, root, program, uid):
        self.root, self.program, self.uid = root, str(program), uid
        self.gid = os.getegid() if uid == os.geteuid() else uid
        self.home = root / "home"
        self.project = self.home / "project"
        self.state = self.home / ".local/state/cordon"
        self.outside = root / "outside"
        self.env = {"HOME": str(self.home), "PATH": "/usr/local/bin:/usr/bin:/bin"}
        self.env |= {"LANG": "C.UTF-8", "TERM": "xterm"}
        self.env |= NO_ENGINES
        if ENFORCER and uid != 0:
            self.env["XDG_RUNTIME_DIR"] = os.environ.get("XDG_RUNTIME_DIR", "")
        self.own(root)
        self.write(self.home / ".gitconfig", "[user]\nname = Ada Test\nemail = ada@example.com\n")
        self.write("a.txt", "one\n")
        self.write("src/b.txt", "two\n")
        self.write(self.outside / "decoy", "decoy\n")

    @property
    def is_root(self):
        return self.uid == 0

    def own(self, path):
        os.lchown(path, self.uid, self.gid)

    def directory(self, path):
        path = self.project / path
        if not path.exists():
            self.directory(path.parent)
            path.mkdir()
            self.own(path)
        return path

    def write(self, path, content, mode=0o644):
        path = self.project / path
        self.directory(path.parent)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.own(path)
        path.chmod(mode)
        return path

    def link(self, path, target):
        path = self.project / path
        self.directory(path.parent)
        path.symlink_to(target)
        self.own(path)
        return path

    def read(self, path):
        return (self.project / path).read_text()

    def start(self, command, cwd=None, env=None, **options):
        options = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")} | options
        # Popen can change ids too, but then copies the whole pytest process with fork.
        if "user" in options:
            options = {"extra_groups": []} | options
        elif self.uid != os.geteuid():
            ids = [f"--reuid={self.uid}", f"--regid={self.gid}", "--clear-groups"]
            command = ["/usr/bin/setpriv", *ids, "--", *command]
        return subprocess.Popen(
            [str(word) for word in command],
            cwd=cwd or self.project,
            env=self.env | (env or {}),
            start_new_session=True,
            **options,
        )

    def call(self, command, input=b"", timeout=TIMEOUT, **options):
        with self.start(command, **options) as process:
            try:
                out, err = process.communicate(input if process.stdin else None, timeout)
            finally:
                process.kill()
        assert b"the gateway died" not in (err or b""), err
        said = re.sub(self.notice, "", (err or b"").decode(errors="replace"), flags=re.MULTILINE)
        return Result(process.returncode, out or b"", said)

    def cordon(self, *arguments, **options):
        return self.call([self.program, *arguments], **options)

    def run(self, script, *flags, **options):
        return self.cordon("run", *flags, "--", "sh", "-ec", script, **options)

    def host(self, script, **options):
        options["env"] = {"CORDON": self.program} | options.get("env", {})
        return self.call(["sh", "-ec", script], **options)

    def python(self, code, *flags, **options):
        return self.cordon("run", *flags, "--", PYTHON, "-c", code, **options)

    def both(self, code, *flags):
        """What Python code prints without the sandbox, as the control, and inside it."""
        return self.call([PYTHON, "-c", code]).ok(), self.python(code, *flags).ok()

    def reported(self, script, *flags):
        report = self.root / "report.json"
        result = self.run(script, "--report", report, *flags)
        return result, json.loads(report.read_text())

    def plan(self, *flags):
        return json.loads(self.cordon("explain", "--json", *flags).ok())

    def changes(self, *arguments, **options):
        return self.cordon("diff", "--name-status", *arguments, **options).ok().splitlines()

    def sandboxes(self):
        return sorted(path.name for path in (self.state / "sandboxes").glob("*"))

    def listed(self):
        return {each["name"]: each for each in self.json("ls")["sandboxes"]}

    def json(self, *arguments, **options):
        return json.loads(self.cordon(*arguments, "--json", **options).ok())

    def create(self, *flags, **options):
        return self.cordon("create", *flags, **options).ok().strip()

    def exec(self, script, *flags, **options):
        return self.cordon("exec", *flags, "--", "sh", "-ec", script, **options)

    def log(self, *arguments, event=None):
        entries = map(json.loads, self.cordon("log", "--json", *arguments).ok().splitlines())
        return [entry for entry in entries if event in (None, entry["event"])]

    def supervisors(self):
        """Those that `create` has left behind."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                is_ours = f"HOME={self.home}\0".encode() in (process / "environ").read_bytes()
                if is_ours and (process / "comm").read_text() == "cordon\n":
                    found.append(int(process.name))
            except OSError:
                continue
        return found

    def init_git(self):
        self.host("git init -q -b main; git add -A; git commit -qm first").ok()

    @contextmanager
    def live(self, before=":", after=":", *flags, status=0, **options):
        """A run that has done `before`, and does `after` once the block ends."""
        script = f"{before}; echo ready; read line; {after}"
        with self.start([self.program, "run", *flags, "sh", "-ec", script], **options) as process:
            try:
                assert b"ready\n" in process.stdout, process.stderr.read()
                yield process
                process.said, process.complained = process.communicate(b"\n", TIMEOUT)
                assert status is None or process.returncode == status, process.complained
            finally:
                process.kill()

    def terminal(self, command):
        def become_user():
            if self.uid != os.geteuid():
                os.fchown(0, self.uid, -1)
                os.setgroups([])
                os.setgid(self.gid)
                os.setuid(self.uid)

        child = pexpect.spawn(
            str(command[0]),
            [str(word) for word in command[1:]],
            cwd=self.project,
            env=self.env | {"PS1": "host> ", "CORDON": self.program},
            preexec_fn=become_user,
            encoding="utf-8",
            codec_errors="replace",
            timeout=TIMEOUT,
        )
        child.logfile_read, child.box = sys.stdout, self
        return child
