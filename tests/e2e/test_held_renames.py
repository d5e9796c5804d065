"""Renames of a directory from an overlay's lower layer, which the guest rebuilds first."""

import os
import textwrap

import pytest
from box import PYTHON
from images import Layout, busybox, directory, file, tar

# The flags with which the workspace's directories come from a lower layer.
SHARED = ("--copy-limit", "0")
FILES = 500

PRELUDE = """
import ctypes, os, select, signal, subprocess, sys, threading, time

def fork(body):
    if (pid := os.fork()) == 0:
        try:
            body()
            os._exit(0)
        except BaseException as error:
            print(repr(error), flush=True)
            os._exit(1)
    return pid

def state(pid):
    return open(f"/proc/{pid}/stat").read().rsplit(")", 1)[1].split()[0]

def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)

def forbid_debuggers():
    assert ctypes.CDLL(None).prctl(4, 0, 0, 0, 0) == 0
"""


@pytest.fixture
def both(box):
    """Runs Python code inside, and then on the host as the control. Both must print the same."""
    for number in range(FILES):
        box.write(f"src/{'deep/' if number % 5 == 0 else ''}f{number}", "x")

    def run(code, *flags):
        code = PRELUDE + textwrap.dedent(code)
        inside = box.python(code, *SHARED, *flags).ok()
        assert (box.project / "src/f1").exists() and not (box.project / "lib").exists()
        assert box.call([PYTHON, "-c", code]).ok() == inside
        return inside

    return run


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=write).start()",
        "fork(write)",
        "fork(lambda: (forbid_debuggers(), write()))",
    ],
    ids=["thread", "process", "undumpable"],
)
@pytest.mark.parametrize("flags", [(), ("--trace",)])
@pytest.mark.uid_matters
def test_no_write_by_path_is_lost(both, start, flags):
    code = f"""
        counts, report = os.pipe()
        def write():
            count = 0
            try:
                while True:
                    with open("src/0log", "a") as log:
                        log.write("x")
                    count += 1
            except FileNotFoundError:
                os.write(report, str(count).encode())
        {start}
        until(lambda: os.path.exists("src/0log"))
        os.rename("src", "lib")
        print(int(os.read(counts, 20)) - os.path.getsize("lib/0log"), len(os.listdir("lib")))
    """
    assert both(code, *flags) == "0 403\n"


def test_every_file_is_always_under_one_of_the_names(both):
    code = """
        def look():
            open("looking", "w").close()
            while not os.path.exists("lib"):
                for name in ("b.txt", "deep/f0", "f99"):
                    assert os.path.exists(f"src/{name}") or os.path.exists(f"lib/{name}"), name
        child = fork(look)
        until(lambda: os.path.exists("looking"))
        os.rename("src", "lib")
        print(os.waitpid(child, 0)[1])
    """
    assert both(code) == "0\n"


def test_open_files_and_mappings_still_reach_the_file(both):
    code = """
        import mmap
        reader, writer = open("src/f1"), open("src/f1", "a")
        mapping = mmap.mmap(os.open("src/deep/f0", os.O_RDWR), 1)
        os.rename("src", "lib")
        writer.write("y"); writer.close(); mapping[:] = b"z"
        print(reader.read(), open("lib/f1").read(), open("lib/deep/f0").read())
    """
    assert both(code) == "xy xy z\n"


@pytest.mark.parametrize(
    "wait",
    [
        "os.read(done, 1)",
        "select.select([done], [], [], 30)",
        "while not select.select([done], [], [], 0)[0]: sum(range(100000))",
        "assert ctypes.CDLL(None).usleep(1500000) == 0; os.read(done, 1)",
    ],
    ids=["read", "select", "busy", "sleep"],
)
@pytest.mark.uid_matters
def test_a_working_directory_inside_moves_along(both, wait):
    code = f"""
        done, tell = os.pipe()
        def work():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            os.chdir("src/deep")
            open("ready", "w").close()
            {wait}
            open("new", "w").close()
            assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == {{signal.SIGUSR1}}
            print(os.getcwd().split("/")[-2:], flush=True)
        child = fork(work)
        until(lambda: os.path.exists("src/deep/ready"))
        os.rename("src", "lib")
        os.write(tell, b"x")
        print(os.waitpid(child, 0)[1], os.path.exists("lib/deep/new"))
    """
    assert both(code) == "['lib', 'deep']\n0 True\n"


def test_the_callers_own_directory_and_descriptors_move_along(both):
    code = """
        deep, top = os.open("src/deep", os.O_RDONLY), os.open("src", os.O_PATH)
        os.set_inheritable(top, True)
        os.chdir("src")
        before = os.listdir("/proc/self/fd")
        os.rename("../src", "../lib")
        assert os.listdir("/proc/self/fd") == before
        os.mkdir("one"); os.mkdir("two", dir_fd=top); os.mkdir("three", dir_fd=deep)
        print([os.path.isdir(f"../lib/{name}") for name in ("one", "two", "deep/three")])
        print(len(os.listdir(deep)), os.get_inheritable(deep), os.get_inheritable(top))
    """
    assert both(code) == "[True, True, True]\n101 False True\n"


def test_a_parent_sees_no_stop_and_a_stopped_child_stays_stopped(both):
    code = """
        def sleep():
            os.chdir("src")
            time.sleep(60)
        running, stopped = fork(sleep), fork(sleep)
        sealed = fork(lambda: (forbid_debuggers(), open("sealed", "w"), time.sleep(60)))
        until(lambda: os.path.exists("sealed"))
        until(lambda: all(os.readlink(f"/proc/{p}/cwd")[-3:] == "src" for p in (running, stopped)))
        for child in (stopped, sealed):
            os.kill(child, signal.SIGSTOP)
            os.waitpid(child, os.WUNTRACED)
        signal.signal(signal.SIGCHLD, lambda *_: print("SIGCHLD"))
        signal.signal(signal.SIGCONT, lambda *_: print("SIGCONT"))
        renamer = threading.Thread(target=os.rename, args=("src", "lib"))
        renamer.start(); renamer.join()
        until(lambda: [state(each) for each in (running, stopped, sealed)] == ["S", "T", "T"])
        print(os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))
        print(os.readlink(f"/proc/{stopped}/cwd")[-3:])
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for child in (running, stopped, sealed):
            os.kill(child, signal.SIGKILL)
    """
    assert both(code) == "(0, 0)\nlib\n"


def test_processes_that_come_and_go_keep_their_signals_and_statuses(box, both):
    for number in range(60):
        box.write(f"many/{number}/f", "x")
    code = """
        def exec_from_a_thread():
            threading.Thread(target=os.execv, args=("/bin/sh", ["sh", "-c", "exit 7"])).start()
            time.sleep(60)
        def churn():
            os.chdir("many/59")
            got = []
            signal.signal(signal.SIGUSR1, lambda *_: got.append(1))
            while not os.path.exists("../../done"):
                assert subprocess.run(["sh", "-c", "exit 3"]).returncode == 3
                assert os.waitpid(fork(exec_from_a_thread), 0)[1] == 7 << 8
                signal.raise_signal(signal.SIGUSR1)
                assert got.pop()
        children = [fork(churn) for _ in range(3)]
        until(lambda: all(os.readlink(f"/proc/{p}/cwd").endswith("/59") for p in children))
        began = time.monotonic()
        for number in range(59):
            os.rename(f"many/{number}", f"many/moved{number}")
            time.sleep(0.002)
        assert time.monotonic() - began < 30
        open("done", "w").close()
        print([os.waitpid(child, 0)[1] for child in children])
    """
    assert both(code) == "[0, 0, 0]\n"


@pytest.mark.usefixtures("both")
def test_a_shells_jobs_are_not_disturbed(box):
    shell = box.terminal([box.program, "run", *SHARED, "--env", "PS1=in> ", "bash", "--norc"])
    shell.expect("in> ")
    shell.sendline("cd src; sleep 60 & sleep 61 & sleep 0.2; kill -STOP %2; wait %2")
    shell.expect("in> ")
    shell.sendline("mv ../src ../lib; touch new; jobs; ls ../lib/n*; kill -9 %1 %2; exit 0")
    shell.expect(r"Running +sleep 60[^$]*Stopped +sleep 61[^$]*\.\./lib/new")
    shell.close()


@pytest.mark.uid_matters
def test_no_write_is_lost_in_an_image(box):
    files = [file(f"opt/tool/f{number}", b"x") for number in range(FILES)]
    layer = tar(*busybox(), directory("opt"), directory("opt/tool"), *files)
    box.cordon("image", "import", Layout(box).add(layer), "test").ok()
    script = """
        cd /opt/tool
        (n=0; while echo 2>/dev/null >> /opt/tool/0log; do n=$((n + 1)); done; echo $n > count) &
        until test -s 0log; do :; done
        mv /opt/tool /opt/moved
        wait
        echo $(($(cat /opt/moved/count) - $(wc -l < 0log))) $(ls | wc -l) $(pwd -P)
    """
    assert box.run(script, "--image", "test").ok() == f"0 {FILES + 2} /opt/moved\n"


def test_the_restart_flag_is_tried_first(box):
    log = box.root / "calls"
    command = ["strace", "-f", "-X", "raw", "-e", "trace=seccomp", "-o", log]
    if not os.path.exists("/usr/bin/strace"):
        pytest.skip("needs strace")
    box.call([*command, box.program, "run", "--trace", "true"]).ok()
    assert "seccomp(0x1, 0x68, " in log.read_text()
