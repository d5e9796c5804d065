"""A command outlives its terminal, and comes back with its screen."""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pexpect
import pytest
from box import PYTHON, descendants, process_state, wait_until
from images import import_busybox

ECHO = 'while read -r line; do echo "got:$line:$(stty size)"; done'
# Asks where the cursor is at each "?", and prints every other thing that it reads.
ASKER = r"""
import os, tty
tty.setraw(0)
os.write(1, b"\033[6n\033[c\033]11;?\007asked\r\n")
while True:
    keys = os.read(0, 999)
    os.write(1, b"\033[6n" if keys == b"?" else b"read:%r\r\n" % keys)
    open(os.path.expanduser("~/answered"), "w").close()
"""
DETACH = "C-\\"


def detached(box, script, *flags):
    return box.cordon("run", "--detach", *flags, "--", "sh", "-c", script).ok().strip()


def is_running(box, name):
    return box.listed()[name]["state"] == "running"


def wait_for_file(box, name, path):
    wait_until(lambda: box.exec(f"test -e ~/{path}", name).status == 0)


def emulators(box):
    found = set()
    for pid in (pid for each in box.supervisors() for pid in descendants(each)):
        with suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "cordon-screen\n":
                found.add(pid)
    return found


@pytest.fixture
def agent(box):
    """`cordon bot` runs a shell as its agent."""
    box.write(box.home / ".config/cordon/profiles/bot.toml", '[agent]\ncommand = "sh"\n')


@pytest.mark.uid_matters
def test_attach_shows_recent_output_and_takes_keys(box, window):
    name = detached(box, rf"seq 100; printf '\033[31mred\033[m 漢字\n'; touch ~/up; {ECHO}")
    wait_for_file(box, name, "up")
    first = window(box)
    first.cordon("attach")
    first.wait_for("100\nred 漢字")
    assert "\n".join(map(str, range(1, 101))) in first.history()
    assert "\x1b[31mred" in first.text("-e")
    first.enter("one")
    first.wait_for("got:one:24 80")
    first.press(DETACH)
    first.wait_for(f"`cordon attach {name}` returns", "status=0.")

    second = window(box, 30, 100)
    second.cordon("attach", name)
    second.wait_for("got:one:24 80")
    second.enter("two")
    second.wait_for("got:two:30 100")
    second.press("C-d")
    second.wait_for("status=0.")
    assert not is_running(box, name)


def test_a_full_screen_program_comes_back_at_another_size(user, window):
    user.write("long.txt", "".join(f"line {number}\n" for number in range(1, 200)))
    detached(user, "echo before-less; exec less long.txt")
    first = window(user)
    first.cordon("attach")
    before = first.wait_for("line 23")
    assert first.flag("alternate_on") == first.flag("keypad_cursor_flag") == "1"
    first.press(DETACH)
    first.wait_for("before-less", "status=0.")
    assert first.flag("alternate_on") == first.flag("keypad_cursor_flag") == "0"
    first.cordon("attach")
    wait_until(lambda: first.text("-J") == before)
    first.close()

    second = window(user, 40, 60)
    second.cordon("attach")
    second.wait_for("line 1\n", "line 39")
    second.press("Down")
    second.wait_for("line 40")
    second.press("q")
    assert "line 39" not in second.wait_for("before-less", "status=0.")


def test_a_narrower_terminal_loses_no_text(user, window):
    name = detached(user, f"echo {'wide' * 18}end; touch ~/up; sleep 600")
    wait_for_file(user, name, "up")
    narrow = window(user, 10, 40)
    narrow.cordon("attach")
    wait_until(lambda: f"{'wide' * 18}end" in narrow.text().replace("\n", ""))


def test_several_viewers_see_it_and_the_one_that_types_sets_the_size(user, window):
    detached(user, f"echo ready; {ECHO}")
    windows = [window(user, 24, 80), window(user, 24, 80), window(user, 12, 50)]
    for each in windows:
        each.cordon("attach")
        each.wait_for("ready")
    for each, size in zip(windows, ["24 80", "24 80", "12 50"]):
        each.enter(each.socket.stem)
        for viewer in windows:
            viewer.wait_for(f"got:{each.socket.stem}:{size}")
    windows[0].resize(20, 70)
    windows[0].enter("resized")
    windows[2].wait_for("got:resized:20 70")


def test_a_query_is_answered_once_and_never_in_a_replay(user, window):
    name = user.cordon("run", "--detach", "--", PYTHON, "-c", ASKER).ok().strip()
    wait_for_file(user, name, "answered")  # by Cordon, as nobody is attached
    with user.terminal([user.program, "attach"]) as raw:
        raw.expect(r"read:b'\\x1b\[1;1R")
        assert "asked" in raw.before
        assert not any(query in raw.before for query in ("[6n", "\x1b[c", "]11;"))
        first, second = window(user), window(user)
        for each in (first, second):
            each.cordon("attach")
            each.wait_for("asked")
        first.type("?")
        wait_until(lambda: second.text().count("R") == 2)
        second.type("x")
        assert first.wait_for("read:b'x'").count("R") == 2
        raw.expect("read:b'x'")
        assert "[6n" not in raw.before
        # The control: the active viewer does get a query.
        raw.send("?")
        raw.expect_exact("\x1b[6n")


@pytest.mark.parametrize("key", ["\x1c", "\x1b[92;5u", "\x1b[92;133:1u", "\x1b[27;5;92~"])
def test_the_detach_key_in_each_encoding_restores_the_terminal(user, key):
    name = detached(user, rf"printf '\033[>1u\033[>4;2m\033[?2004h\033[?25lready'; {ECHO}")
    with user.terminal([user.program, "attach"]) as screen:
        screen.expect("ready")
        screen.send(key)
        screen.expect("detached")
        for undo in ("\x1b[<1u", "\x1b[>4;0m", "\x1b[?2004l", "\x1b[?25h"):
            assert undo in screen.before
    assert is_running(user, name)


@pytest.mark.parametrize("ending", ["stop", "interrupt"])
def test_the_scroll_region_ends_with_the_command(user, ending):
    name = detached(user, r"printf '\033[3;10rready'; sleep 60")
    with user.terminal([user.program, "attach"]) as screen:
        screen.expect("ready")
        user.cordon("stop", name).ok() if ending == "stop" else screen.send("\x03")
        screen.expect(pexpect.EOF)
        assert "\x1b7\x1b[r\x1b8" in screen.before


def test_an_ended_command_shows_its_output_status_and_summary(box):
    script = r"stty -echo; printf 'last \033]52;c;eA==\007\033[6nwords\n'; echo 2 >a.txt; exit 3"
    name = detached(box, script, "--new", "--report", box.root / "report.json")
    wait_until(lambda: not is_running(box, name))
    for _ in range(2):
        result = box.cordon("attach", name)
        assert (result.status, result.out) == (3, "last words\n")
        assert "ended with status 3" in result.err and "a.txt" in result.err
    assert json.loads((box.root / "report.json").read_text())["exit_code"] == 3
    box.run(":", "--name", name).ok()
    box.cordon("attach", name).refused("no terminal to attach to")


def test_a_viewer_gets_the_summary_even_if_the_sandbox_is_discarded(user, window):
    name = detached(user, "echo ready; read x; echo new > a.txt; exit 4", "--rm")
    screen = window(user)
    screen.cordon("attach", name)
    screen.wait_for("ready")
    screen.enter("")
    screen.wait_for("discarded", "status=4.")
    assert user.sandboxes() == []


def test_auto_apply_goes_on_while_detached(user):
    name = detached(user, "echo new > a.txt; sleep 600", "--auto-apply")
    wait_until(lambda: user.read("a.txt") == "new\n")
    user.cordon("stop", name).ok()
    result = user.cordon("attach")
    assert result.status == 128 + signal.SIGTERM and "`cordon stop`" in result.err
    assert "applied" in result.err


def test_a_detached_shell_on_an_image(user, window):
    user.cordon("run", "--detach", *import_busybox(user)).ok()
    screen = window(user)
    screen.cordon("attach")
    screen.enter("cat /etc/os-release; exit 8")
    screen.wait_for("ID=test", "status=8.")


def test_a_limit_ends_a_detached_command(user):
    name = detached(user, "echo working; sleep 600", "--timeout", "1s")
    wait_until(lambda: not is_running(user, name))
    result = user.cordon("attach")
    assert (result.status, result.out) == (124, "working\n")


def test_output_never_waits_for_a_viewer(user):
    name = detached(user, "echo ready; read x; seq 900000; touch ~/done; echo finished; read x")
    with user.terminal([user.program, "attach"]) as screen:
        screen.logfile_read = None
        screen.expect("ready")
        screen.sendline()
        wait_for_file(user, name, "done")  # while nobody reads this terminal
        screen.expect("900000.*finished", searchwindowsize=4000)
    user.cordon("stop").ok()
    lines = user.cordon("attach").out.split()
    assert lines[-2:] == ["900000", "finished"] and 2000 <= len(lines) <= 2030


def test_the_emulator_is_confined_and_its_death_harms_nothing(user, window):
    detached(user, f"echo ready; {ECHO}")
    [emulator] = emulators(user)
    wait_until(lambda: "Seccomp:\t2" in Path(f"/proc/{emulator}/status").read_text())
    screen = window(user)
    screen.cordon("attach")
    screen.wait_for("ready")
    os.kill(emulator, signal.SIGKILL)
    screen.enter("alive")
    screen.wait_for("got:alive")

    def has_a_new_one():
        screen.enter("again")
        return emulators(user) - {emulator}

    wait_until(has_a_new_one)
    screen.enter("kept")
    screen.wait_for("got:kept")
    later = window(user)
    later.cordon("attach")
    later.wait_for("got:kept")


@pytest.mark.slow
def test_a_hung_emulator_is_replaced(user):
    name = detached(user, "until [ -e ~/go ]; do sleep 0.1; done; seq 400000; touch ~/done; read x")
    [emulator] = emulators(user)
    os.kill(emulator, signal.SIGSTOP)
    user.exec("touch ~/go").ok()
    wait_for_file(user, name, "done")
    assert process_state(emulator) is None


def test_malformed_output_leaves_the_screen_working(user):
    code = r"""
import os, random
random.seed(1)
pieces = [b"\033[", b"\033]", b"\033", b";", b";" * 40, b"9" * 12, b"?", b"\xcc\x81", b"\xff"]
pieces += [bytes([letter]) for letter in b"bmHrLM@PXSThl1 \a\n"] + ["漢".encode()]
os.write(1, b"kept\r\n" + b"\n" * 30)
os.write(1, b"".join(random.choices(pieces, k=20000)))
os.write(1, b"\030\033cthe end\r\n")
"""
    name = user.cordon("run", "--detach", "--", PYTHON, "-c", code).ok().strip()
    wait_until(lambda: not is_running(user, name))
    shown = user.cordon("attach").ok()
    assert shown.startswith("kept\n") and "the end\n" in shown and "\x1b" not in shown


def test_a_dropped_image_reaches_an_attached_command(box):
    image = box.write(box.outside / "shot.png", b"\x89PNG\r\n\x1a\n-the-pixels")
    detached(box, 'echo ready; while read -r path; do tail -c 6 "$path" || echo missing; done')
    with box.terminal([box.program, "attach"]) as screen:
        screen.expect("ready")
        screen.send(str(image))
        screen.expect("cordon-pasted")
        screen.send("\r")
        assert screen.expect(["pixels", "missing"]) == 0


def test_an_agent_survives_a_closed_terminal(box, agent, window):
    first = window(box)
    first.cordon("bot", "-c", f"echo ready; {ECHO}; echo new > a.txt; exit 5")
    first.wait_for("host> . ", "ready")
    first.enter("one")
    first.wait_for("got:one")
    shell = int(first.flag("pane_pid"))
    callers = descendants(shell)
    first.close()
    wait_until(lambda: not any(map(process_state, [shell, *callers])))

    assert "`cordon attach` returns" in box.run(":").err
    second = window(box)
    second.cordon("attach")
    second.wait_for("got:one")
    second.enter("two")
    second.wait_for("got:two")
    second.press("C-d")
    second.wait_for("a.txt", "status=5.")


def test_another_command_still_ends_with_its_terminal(box, agent, window):
    screen = window(box)
    screen.cordon("run", "--profile", "bot", "--", "bash", "-c", "echo ready; sleep 600")
    screen.wait_for("ready")
    with box.terminal([box.program, "attach"]) as other:
        other.expect("no terminal to attach to")
    screen.close()
    wait_until(lambda: [each["state"] for each in box.listed().values()] == ["stopped"])


def test_an_agent_is_suspended_and_interrupted_as_usual(box, agent, window):
    screen = window(box)
    screen.enter(f"{box.program} bot -c 'echo rea$?dy; exec cat -n'")
    screen.wait_for("rea0dy")
    screen.press("C-z")
    screen.wait_for("Stopped")
    screen.enter("fg")
    screen.enter("back")
    screen.wait_for("1  back")
    screen.press("C-c")
    wait_until(lambda: screen.text().rstrip().endswith("host>"))
    screen.enter("echo status=$?.")
    screen.wait_for("status=130.")


@pytest.mark.parametrize("is_starter", [True, False])
def test_sigterm_reaches_the_agent_only_through_its_starter(box, agent, is_starter):
    script = "echo ready; sleep 600"
    if not is_starter:
        box.cordon("bot", "--detach", "-c", script).ok()
    command = ["bot", "-c", script] if is_starter else ["attach"]
    with box.terminal([box.program, *command]) as screen:
        screen.expect("ready")
        screen.kill(signal.SIGTERM)
        screen.expect(pexpect.EOF)
    assert [each["state"] == "running" for each in box.listed().values()] == [not is_starter]


def test_one_ctrl_c_too_many_does_not_cost_the_summary(user):
    many = "mkdir many; cd many; seq 1000 | xargs touch"
    detached(user, f"{many}; trap 'exit 0' INT; echo ready; read x")
    with user.terminal([user.program, "attach"]) as screen:
        screen.expect("ready")
        while screen.expect(["cordon apply", pexpect.TIMEOUT], timeout=0) != 0:
            # The key itself would also make the kernel discard unread output.
            os.kill(screen.pid, signal.SIGINT)
            time.sleep(0.002)


def test_a_brief_agent_loses_no_output(box, agent):
    with box.terminal([box.program, "bot", "-c", "seq 5000; exit 6"]) as screen:
        screen.expect(pexpect.EOF)
        output = screen.before.removesuffix("\x1b7\x1b[r\x1b8\x1b[m\x1b(B")
        assert output.split()[-5000:] == [str(number) for number in range(1, 5001)]
    assert screen.exitstatus == 6


def test_refusals(user):
    result = user.cordon("run", "--detach", "absent-program")
    assert (result.status, result.out) == (127, "") and "not found" in result.err
    assert user.sandboxes() == []
    user.cordon("run", "--detach", "--no-tty", "true").refused("--no-tty")
    user.cordon("run", "--detach", "--ro", "/absent", "true").refused("/absent")
    user.cordon("attach").refused("no default sandbox")
    detached(user, "sleep 600", "--name", "busy")
    user.cordon("attach", "busy").refused("needs a terminal")
    user.run(":", "--name", "busy").refused("cordon attach busy")


def test_a_killed_supervisor_is_reported(user):
    name = detached(user, "sleep 600")
    [emulator] = emulators(user)
    [supervisor] = [pid for pid in user.supervisors() if emulator in descendants(pid)]
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: process_state(emulator) is None)
    wait_until(lambda: not is_running(user, name))
    user.cordon("attach").refused("lost with its supervisor")


def test_attach_ends_with_its_sandbox(box, window):
    name = detached(box, f"echo up; {ECHO}")
    viewer = window(box)
    viewer.cordon("attach")
    viewer.wait_for("up")
    box.cordon("stop", name).ok()
    viewer.wait_for("status=")
