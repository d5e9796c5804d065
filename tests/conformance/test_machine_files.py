"""In a VM, the host's files act as a local file system's do, and no change is lost with the VM."""

import os
import re
import shutil
import signal
from pathlib import Path

import file_calls
import pytest
from backends import lack, only_for
from box import PYTHON, REPOSITORY, attempt, descendants, wait_until

pytestmark = only_for("machine")
smoke = pytest.mark.smoke

CPYTHON = REPOSITORY / "build/cpython"

INOTIFY = """
import ctypes, os, struct
libc = ctypes.CDLL(None)
queue = libc.inotify_init()
KINDS = {2: 'modify', 8: 'close', 0x100: 'create', 0x200: 'delete', 0x400: 'gone'}
def watch(path):
    assert libc.inotify_add_watch(queue, path.encode(), sum(KINDS)) > 0
def events():
    while True:
        data = os.read(queue, 4096)
        while data:
            _, mask, _, size = struct.unpack_from('iIII', data)
            name, data = data[16 : 16 + size].rstrip(bytes(1)).decode(), data[16 + size :]
            if kind := KINDS.get(mask & 0xFFF):
                yield f"{kind} {name}{'/' if mask & 0x40000000 else ''}".strip()
"""

CALLS = """
import fcntl
def show(action):
    try:
        print(action())
    except OSError as error:
        print(error.strerror)
def write(path, text):
    with open(path, 'w') as file:
        file.write(text)
os.mkdir('work')
os.chdir('work')

write('old', 'first')
old = os.open('old', os.O_RDWR)
write('new', 'precious')
os.rename('new', 'old')
os.ftruncate(old, 2), os.fchmod(old, 0o600), os.utime(old, (1, 1))
for status in (os.fstat(old), os.stat('old')):
    print(status.st_size, oct(status.st_mode), status.st_nlink, status.st_mtime > 1)

os.setxattr('old', 'user.colour', b'red')
print(os.getxattr('old', 'user.colour'), [n for n in os.listxattr('old') if 'user' in n])
os.removexattr('old', 'user.colour')
show(lambda: os.getxattr('old', 'user.colour'))

os.link('old', 'twin')
held = open('old')
fcntl.flock(held, fcntl.LOCK_EX)
show(lambda: fcntl.flock(open('twin'), fcntl.LOCK_EX | fcntl.LOCK_NB))

os.mkdir('directory')
print(libc.renameat2(-100, b'old', -100, b'directory', 2), open('directory').read())

write('watched', '')
watch('watched')
write('watched', 'x')
os.unlink('watched')
print(sorted(set(iter(events().__next__, 'gone'))))
"""


def server_of(run):
    names = {Path(f"/proc/{pid}/comm").read_text(): pid for pid in descendants(run.pid)}
    return names["cordon-vm-files\n"]


@smoke
@pytest.mark.parametrize("flags", [(), ("--mode", "direct"), ("--trace",)], ids=" ".join)
def test_deleted_files_attributes_locks_exchanges_and_watches_are_the_kernels(box, flags):
    natively = box.call([PYTHON, "-c", INOTIFY + CALLS], cwd=box.outside).ok()
    assert "2 0o100600 0 False\n8 0o100644 1 True\nb'red'" in natively
    assert box.python(INOTIFY + CALLS, *flags).ok() == natively


@pytest.mark.parametrize("flags", [(), ("--mode", "direct"), ("--copy-limit", "0")], ids=" ".join)
def test_random_calls_give_what_a_tmpfs_gives_and_reach_the_host(box, flags):
    box.write("calls.py", Path(file_calls.__file__).read_text())
    seed = os.environ.get("CORDON_TEST_SEED", "1")
    script = f"mkdir work /tmp/work; {PYTHON} calls.py work /tmp/work {seed} 4000"
    inside = box.run(script, *flags).ok().strip()
    [work] = [box.project / "work"] if "direct" in flags else box.state.glob("**/files/work")
    assert file_calls.content_of(work) == inside and len(inside) > 100


def test_cpythons_tests_of_files_pass_in_the_workspace(box):
    """None fails or is skipped that passes on the host, whose Python may be older than they are."""
    if not CPYTHON.exists():
        lack("scripts/need-cpython-tests.sh has not been run")
    shutil.copytree(CPYTHON, box.outside / "cpython")
    script = f"""mkdir tmp; cd tmp; export TMPDIR=$PWD PYTHONPATH={box.outside}/cpython
        {PYTHON} -B -m test -v test_os test_shutil test_tempfile 2>&1 || true"""

    def summary(output):
        counts = list(map(int, re.findall(r"^Ran (\d+) tests", output, re.MULTILINE)))
        failed = re.findall(r"^(?:FAIL|ERROR): (.*)", output, re.MULTILINE)
        return counts, {*failed, *re.findall(r"(.*) \.\.\. skipped", output)}

    counts, excused = summary(box.host(script, cwd=box.outside, timeout=900).ok())
    inside = summary(box.run(script, "--ro", box.outside / "cpython", timeout=1800).ok())
    assert len(counts) == 3 and sum(counts) - len(excused) > 400
    assert inside[0] == counts and inside[1] - excused == set()


@smoke
def test_a_watcher_hears_what_the_host_has_done(box):
    box.write("src/old/c.txt", "three\n")
    code = "watch('src'); os.listdir('src'); print('ready')\nfor each in events(): print(each)"
    with box.start([box.program, "run", PYTHON, "-uc", INOTIFY + code]) as run:
        try:
            assert run.stdout.readline() == b"ready\n", run.stderr.read()
            for script, heard in (
                ("echo new > src/new", ["create new", "modify new", "close new"]),
                ("echo more >> src/b.txt", ["modify b.txt", "close b.txt"]),
                ("rm src/b.txt", ["delete b.txt"]),
                ("mkdir src/made; echo x > src/made/file", ["create made/"]),
                ("rm -r src/old", ["delete old/"]),
            ):
                box.host(script).ok()
                for event in heard:
                    assert f"{event}\n".encode() in run.stdout, event
            box.cordon("stop").ok()
        finally:
            run.kill()
    assert box.changes() == []
    assert box.run("cat src/new src/made/file; ls src").ok() == "new\nx\nmade\nnew\n"


@smoke
@pytest.mark.parametrize("flags", [(), ("--mode", "direct"), ("--copy-limit", "0")], ids=" ".join)
def test_no_cache_hides_a_change_on_the_host(box, flags):
    box.link("src/link", "b.txt")
    look = "cd src; ls; cat b.txt; readlink link; cat new 2>/dev/null || true"
    name = box.create(*flags)
    assert box.exec(look, name).ok() == "b.txt\nlink\ntwo\nb.txt\n"
    box.host("cd src; echo owt > b.txt; ln -sf other link; echo new > new").ok()
    wait_until(lambda: box.exec(look, name).ok() == "b.txt\nlink\nnew\nowt\nother\nnew\n")
    box.host("cd src; rm new; echo longer > draft; mv draft b.txt").ok()
    wait_until(lambda: box.exec(look, name).ok() == "b.txt\nlink\nlonger\nother\n")


def test_a_program_that_the_host_upgrades_stays_whole_and_the_new_one_follows(box):
    tools = box.directory(box.outside / "tools/bin")
    box.write(tools / "tool", "echo old\n", 0o755)
    box.env["PATH"] += f":{tools}"
    before = f"exec 7< {tools}/tool; tool; test ! -e {tools}/added"
    after = f"until test -e {tools}/added && test $(tool) = newer; do sleep 0.1; done; cat <&7"
    with box.live(before, after) as run:
        box.write(tools / "draft", "echo newer\n", 0o755).rename(tools / "tool")
        box.write(tools / "added", "")
    assert run.said == b"echo old\n"


def test_processes_on_two_processors_share_a_database_and_a_repository(box):
    box.init_git()
    code = """import sqlite3
with sqlite3.connect('data.db', timeout=600, isolation_level=None) as base:
    base.executescript('pragma journal_mode=wal; create table if not exists t(n)')
    for n in range(100):
        base.execute('insert into t values (?)', (n,))
    print(base.execute('select count(*) from t').fetchone()[0])"""
    box.write("fill.py", code)
    script = f"""{PYTHON} fill.py > /dev/null
        for each in 1 2 3; do {PYTHON} fill.py > /dev/null & done
        for each in 1 2 3; do echo $each >> a.txt; git commit -qam $each; git gc -q; done
        wait; git fsck; {PYTHON} fill.py"""
    assert box.run(script, "--cpus", "2").ok() == "500\n"
    box.cordon("apply").ok()
    assert box.host(f"git log -1 --format=%s; {PYTHON} fill.py").ok() == "3\n600\n"


def test_a_rollback_shows_at_once_in_the_workspace_and_the_home(box):
    name = box.create()
    box.exec("echo 1 | tee a.txt > ~/note", name).ok()
    box.cordon("checkpoint", name, "first").ok()
    assert (
        box.exec("echo 2 | tee a.txt new > ~/note; cat a.txt ~/note; ls", name).ok()[:3] == "2\n2"
    )
    box.cordon("rollback", name, "first").ok()
    assert box.exec("cat a.txt ~/note; ls", name).ok() == "1\n1\na.txt\nsrc\n"


def test_a_write_to_a_shared_hard_link_changes_the_name_that_was_opened(box):
    box.host("ln src/b.txt src/c.txt; ln src/b.txt src/d.txt").ok()
    script = "cd src; ls -l > /dev/null; echo new > c.txt; cat b.txt c.txt d.txt"
    assert box.run(script, "--copy-limit", "0").ok() == "two\nnew\ntwo\n"
    assert box.changes() == ["M\tsrc/c.txt"]


def test_gits_index_stays_valid(box):
    """Otherwise the first `git status` would read every file."""
    box.init_git()
    script = "git ls-files --debug a.txt | grep -o 'ino: .*' | cut -c6-; stat -c %i a.txt"
    indexed, seen = map(int, box.run(script).ok().split())
    assert indexed == seen & 0xFFFFFFFF


@pytest.mark.parametrize("victim", ["qemu", "cordon-vm-files"])
def test_what_was_written_survives_a_kill_without_a_close_or_a_sync(box, victim):
    work = "exec 7> new; echo x >&7; mv src moved; rm a.txt; echo y > ~/note"
    with box.live(work, status=125) as run:
        for pid in descendants(run.pid):
            if Path(f"/proc/{pid}/comm").read_text().startswith(victim):
                os.kill(pid, signal.SIGKILL)
                break
        wait_until(lambda: run.poll() is not None)
    assert box.run("cat new moved/b.txt ~/note; ls").ok() == "x\ntwo\ny\nmoved\nnew\n"


def test_the_server_is_in_qemus_jail_and_can_only_work_on_files(box):
    with box.live() as run:
        server = Path(f"/proc/{server_of(run)}")
        assert os.readlink(server / "ns/mnt") != os.readlink("/proc/self/ns/mnt")
        assert not Path(f"{server}/root/view{box.outside}").exists()
        for thread in server.glob("task/*/status"):
            status = dict(line.split(":\t") for line in thread.read_text().splitlines())
            assert int(status["Seccomp_filters"]) >= 2 and int(status["CapPrm"], 16) == 0


def test_an_access_control_list_does_not_reach_the_host(box):
    acl = "bytes.fromhex('02000000 01000600ffffffff 04000400ffffffff 20000400ffffffff')"
    code = attempt(f"os.setxattr('a.txt', 'system.posix_acl_access', {acl})")
    assert box.both(code) == ("done", "ENOTSUP")


def test_the_callers_limit_on_open_files_holds_and_nothing_can_be_nested(box):
    script = "ulimit -Sn; ulimit -Hn; grep -cwE 'svm|vmx' /proc/cpuinfo || true"
    command = ["prlimit", "--nofile=3000:4000", box.program, "run", "sh", "-c", script]
    assert box.call(command).ok() == "3000\n4000\n0\n"
