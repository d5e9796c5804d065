"""`serve --pool`: a create takes a sandbox that is running already."""

import signal
import time

from box import wait_until
from evaluating import Served
from serving import serve
from user_images import import_image


def prepared(box, count, used=()):
    """Waits until that many sandboxes, other than the used ones, take commands or refuse them."""

    def names():
        started = box.state.glob("sandboxes/i*/view")
        return {path.parent.name for path in started} - {each.id for each in used}

    wait_until(lambda: len(names()) == count)
    return names()


def take(box, server, used=(), **fields):
    """With a pool of two: the older one is ready once the other has begun to start."""
    ready = prepared(box, 2, used)
    sandbox = Served(server, **fields)
    assert sandbox.id in ready
    return sandbox


def test_a_create_takes_a_prepared_sandbox_that_nobody_has_used(user):
    with serve(user, "--pool", "2", "--max-sandboxes", "1") as server:
        for name in prepared(user, 2):
            user.exec("true", name).refused("pool")
            assert server.ask("GET", f"/sandboxes/{name}")[0] == 404
        used = []
        for _ in range(3):
            used.append(take(user, server, used, envVars={"TURN": str(len(used))}))
            shown = used[-1].run(
                "ls ~ /tmp | grep -c mark || :; touch ~/mark /tmp/mark; echo $TURN"
            )
            assert shown == f"0\n{len(used) - 1}\n"
            assert server.ask("POST", "/sandboxes", {})[0] == 429
            used[-1].kill()
    assert user.sandboxes() == []
    assert {path.name for path in (user.state / "logs").iterdir()} == {each.id for each in used}


def test_a_prepared_sandbox_shows_the_workspace_as_it_is_at_the_create(user):
    with serve(user, "--pool", "2") as server:
        prepared(user, 2)
        user.write("a.txt", "later\n")
        user.write(".env", "API_KEY=sk-live-0123456789abcdefghij\n")
        (user.project / "src/b.txt").unlink()
        sandbox = take(user, server)
        shown = sandbox.run(f"cd {user.project}; cat a.txt .env; ls src")
        assert shown.startswith("later\nAPI_KEY=") and "0123456789" not in shown
        assert "b.txt" not in shown and sandbox.patch() == b""


def test_the_limits_count_from_the_create_and_hold_without_the_server(user):
    with serve(user, "--pool", "2", "--timeout", "2s") as server:
        prepared(user, 2)
        time.sleep(2.2)
        before = time.monotonic()
        sandbox = take(user, server)
    wait_until(lambda: user.log(sandbox.id, event="end"))
    assert time.monotonic() - before >= 2
    assert user.log(sandbox.id, event="end")[0]["outcome"] == "timeout"
    assert user.sandboxes() == [sandbox.id]


def test_a_clients_network_rules_narrow_a_prepared_sandbox(user):
    with serve(user, "--pool", "2", "--allow", "one.test") as server:
        sandbox = take(user, server, allow_internet_access=False)
        assert user.log(sandbox.id, event="narrowing")[0]["only"] == []


def test_a_prepared_sandbox_that_has_stopped_or_has_an_old_image_is_passed_over(user):
    with serve(user, "--pool", "2", *import_image(user, env=["AGE=old"])) as server:
        old = prepared(user, 2)
        user.cordon("stop", min(old)).ok()
        import_image(user, name="newer", env=["AGE=new"])
        user.cordon("image", "import", user.outside / "layout-newer", "test").ok()
        sandbox = Served(server)
        assert sandbox.id not in old and sandbox.run("echo $AGE") == "new\n"
        wait_until(lambda: not old & set(user.sandboxes()))


def test_the_pool_goes_with_a_killed_server(user):
    with serve(user, "--pool", "2", status=-signal.SIGKILL) as server:
        sandbox = take(user, server)
        prepared(user, 2, [sandbox])
        server.process.kill()
    wait_until(lambda: user.sandboxes() == [sandbox.id])
    with serve(user) as server:
        assert Served(server, sandbox.access).run("echo ran") == "ran\n"


def test_a_later_sandbox_gets_an_ended_ones_tree_without_a_trace(user):
    marks = "find . -name ghost; ls -l a.txt; cat a.txt"
    with serve(user) as server:
        first = Served(server)
        clean = first.run(f"cd {user.project}; {marks}")
        first.run(f"cd {user.project}; touch -d 2001-01-01 a.txt; touch ghost; rm ghost")
        first.kill()
        assert user.sandboxes() == [] and len(list(user.state.glob("spares/*"))) == 1
        assert Served(server).run(f"cd {user.project}; {marks}") == clean
        assert list(user.state.glob("spares/*")) == []


def test_a_policy_that_cannot_have_a_pool_is_refused(user):
    user.cordon("serve", "--pool", "2", "--mode", "copy").refused("--pool", "--mode")
