"""--trace: each program that is run, and each file that is denied."""

import pytest
from box import PYTHON, system_call
from internet import connecting


def denied(box):
    return {(each["path"], each["access"], each["reason"]) for each in box.log(event="file")}


def programs(box):
    return [each.get("arguments") for each in box.log(event="program")]


@pytest.mark.uid_matters
def test_programs_and_denied_files(box, mode):
    box.write(".env", "KEY=decoy\n")
    key = box.write(box.home / ".ssh/id_decoy", "decoy\n")
    script = f"""
        ln -s {box.outside} way
        cat a.txt /etc/passwd /absent .env ~/.ssh/id_decoy way/decoy
        mkdir -p /usr/share; touch /usr/new /tmp/new new; cd src; rm ../../../outside/decoy"""
    box.cordon("run", "--trace", "--hide", ".env", *mode, "sh", "-c", script)
    assert ["touch", "/usr/new", "/tmp/new", "new"] in programs(box)
    assert denied(box) == {
        (str(box.project / ".env"), "read", "it is hidden"),
        (str(key), "read", "it is not shown"),
        (str(box.outside / "decoy"), "read", "it is not shown"),
        (str(box.outside / "decoy"), "write", "it is not shown"),
        ("/usr/new", "write", "it is read-only"),
    }


def test_without_it_neither_is_logged(box):
    box.run(f"! cat {box.outside}/decoy").ok()
    assert (programs(box), denied(box)) == ([], set())


def test_commands_that_join_are_traced_with_or_without_a_terminal(box):
    box.create("--trace")
    for number in range(3):
        box.exec(f"/bin/echo plain {number}").ok()
    assert "shown" in box.exec("/bin/echo shown", "--tty").ok()
    assert box.cordon("exec", "--", "no-such-program").status == 127
    assert ["/bin/echo", "plain", "2"] in programs(box) and ["/bin/echo", "shown"] in programs(box)
    assert None not in programs(box)


@pytest.mark.uid_matters
def test_a_program_in_memory_and_a_caller_that_forbids_debuggers_show(box):
    code = """
import ctypes, os
if os.fork() == 0:
    memory = os.memfd_create('x'); os.write(memory, open('/bin/true', 'rb').read())
    os.execve(memory, ['from-memory'], {})
os.wait(); ctypes.CDLL(None).prctl(4, 0); os.execv('/bin/true', ['unseen'])"""
    box.python(code, "--trace").ok()
    assert ["from-memory"] in programs(box)
    assert programs(box)[-1] in (None, ["unseen"])


@pytest.mark.parametrize("tool", ["gdb -batch -ex run --args", "strace -f -o /dev/null"])
@pytest.mark.uid_matters
def test_debuggers_still_work(box, tool):
    assert "traced" in box.run(f"{tool} /bin/echo traced", "--trace").ok()
    assert ["/bin/echo", "traced"] in [["/bin/echo", *each[1:]] for each in programs(box)]


def test_git_renames_and_the_network_still_work(online):
    online.init_git()
    script = f"git mv src lib; git commit -qm moved; {PYTHON} -c \"{connecting('api.test', 80)}\""
    assert online.run(script, "--trace", "--allow", "api.test").ok() == "connected"
    assert "A\tlib/b.txt" in online.changes()


@pytest.mark.uid_matters
def test_the_workload_gets_no_listener_to_pass_its_calls_with(box):
    code = """
import ctypes, errno, struct
allow = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000))
program = ctypes.create_string_buffer(struct.pack('HP', 1, ctypes.addressof(allow)))
libc = ctypes.CDLL(None, use_errno=True); libc.prctl(38, 1, 0, 0, 0)
print('done' if libc.syscall(317, 1, 8, program) >= 0 else errno.errorcode[ctypes.get_errno()])"""
    assert box.both(code, "--trace") == ("done\n", "EBUSY\n")
    assert box.python(system_call(250, 0, 0), "--trace").ok() == "EPERM"


@pytest.mark.slow
def test_every_promise_holds_under_it(box):
    assert "failed" not in {each["result"] for each in box.json("verify", "--trace")["checks"]}


def test_what_cannot_run_is_no_program_and_other_writes_count(box):
    box.run("./a.txt || /tmp || mkfifo /etc/fifo || touch -c /etc/passwd || true", "--trace").ok()
    assert [each[0] for each in programs(box)] == ["sh", "mkfifo", "touch"]
    assert {path for path, _, _ in denied(box)} == {"/etc/fifo", "/etc/passwd"}
