"""Arguments that a shell has made with <(...) and >(...)."""

import pytest


@pytest.fixture(params=["run", "exec"])
def inside(request, box):
    """Runs a bash script on the host, in which `inside` runs its arguments in the sandbox."""
    if request.param == "exec":
        box.create()
    prefix = f'inside() {{ "$CORDON" {request.param} -- "$@"; }}; '
    return lambda script: box.call(["bash", "-ec", prefix + script], env={"CORDON": box.program})


def test_pipes_that_arguments_name_work_in_both_directions(box, inside):
    script = """inside sh -ec 'cat $1 $1; head -1 $2; dd status=none $3 of=$4' sh \\
        <(echo piped) <(yes) if=<(seq 200000) >(cksum > ~/sum); wait $!; cat ~/sum"""
    assert inside(script).ok() == "piped\ny\n" + box.host("seq 200000 | cksum").ok()


def test_no_other_descriptor_gets_inside(box, inside):
    decoy = box.outside / "decoy"
    reader = "sh -c 'for n in 7 8 9; do cat /dev/fd/$n; done 2>/dev/null; ls /dev/fd/9/' sh"
    script = f"{reader} /dev/fd/8 /dev/fd/9 7< <(echo unnamed) 8< {decoy} 9< {box.outside} || :"
    assert inside(script).ok() == "unnamed\ndecoy\ndecoy\n"
    assert inside("inside " + script).ok() == ""


def test_the_callers_pipe_cannot_be_opened_the_other_way(inside):
    script = "sh -c 'echo planted > $1' sh /proc/self/fd/7; cat <&7"
    assert inside(f"exec 7< <(:); {script}").ok() == "planted\n"
    assert inside(f"exec 7< <(:); inside {script}").ok() == ""


def test_a_command_that_does_not_start_releases_its_pipes(inside):
    assert inside("inside missing <(yes) >(cat) || echo $?; wait $!").ok() == "127\n"
    assert "at most 24 pipes" in inside("inside cat" + " <(:)" * 25).err


def test_with_a_terminal(box):
    script = "$CORDON run -- sh -c 'test -t 0 && cat $1' sh <(echo piped)"
    box.terminal(["/bin/bash", "-c", script]).expect("piped")
