"""Whom a served sandbox's commands and file calls act as."""

import base64
import hashlib
import json
from urllib.parse import urlencode

import pytest
from images import directory, file
from served_calls import Served, as_user
from serving import serve
from subordinate import lent_ids
from user_images import import_image

pytestmark = pytest.mark.uid_matters

WHO = "echo $(whoami) $(id -gn) $USER $HOME $(pwd -P)"
USER = "user user user /home/user /home/user\n"
ROOT = "root root root /root /root\n"
TERMINAL = {"size": {"rows": 24, "cols": 80}}


@pytest.fixture
def image(box):
    """It has the accounts node, with the id 1000, and other, but not user."""
    return import_image(box, directory("root"), directory("home/other"), env=["HOME=/root"])


@pytest.fixture
def several_ids(internet, box):
    with lent_ids(internet, box):
        yield


def assert_refused(sandbox, user, remedy):
    ran = sandbox.run("touch /home/user/made", user)
    assert ran.end is None and ran.error["code"] == "invalid_argument"
    assert remedy in ran.error["message"]
    status, body = sandbox.file("/home/user/made", b"text", user)
    assert status == 400 and remedy in body.decode()
    assert sandbox.call("MakeDir", user, path="/home/user/made")[0] == 400
    request = ("POST", "/execute", {"code": "open('/home/user/made', 'w')"}, sandbox.sandbox)
    assert sandbox.server.ask(*request, **as_user(user))[0] == 400
    assert sandbox.call("Stat", path="made")[0] == 404


@pytest.mark.parametrize("has_image", [False, True])
def test_the_default_user_is_user_and_its_home_is_real(box, image, has_image):
    with serve(box, *(image if has_image else ())) as server:
        sandbox = Served(server)
        assert sandbox.run(WHO).ok() == sandbox.run(WHO, "user").ok() == USER
        assert json.loads(sandbox.file("note", b"text")[1])[0]["path"] == "/home/user/note"
        assert sandbox.owner("note") == sandbox.owner("/home/user") == "user:user"
        assert_refused(sandbox, "root", "--sudo")
        assert_refused(sandbox, "nosuch", "no user nosuch")
        assert sandbox.control("pause", {"memory": False})[0] == 204
        box.cordon("cp", f"{sandbox.name}:/home/user/note", "copied").ok()
        assert box.read("copied") == "text"


def test_your_own_ids_keep_your_account(user):
    with serve(user, "--user", f"{user.uid}:{user.uid}") as server:
        sandbox = Served(server)
        assert sandbox.run("echo $(id -u) $HOME").ok() == f"{user.uid} /home/user\n"
        assert sandbox.run("whoami").ok() == user.run("whoami").ok()


def test_what_is_shown_of_your_home_is_found_in_the_served_one(user):
    user.write(user.home / ".tool/settings", "mine\n")
    user.write(user.home / "private", "secret\n")
    with serve(user, "--ro", user.home / ".tool") as server:
        assert Served(server).run("cat ~/.tool/settings; test ! -e ~/private").ok() == "mine\n"


def test_the_images_user_or_the_servers_is_the_default_and_never_passes_for_user(box):
    image = import_image(box, directory("root"), User="node")
    for flags, who in (((), "node /home/node\n"), (("--user", "0"), "root /root\n")):
        with serve(box, *image, *flags) as server:
            sandbox = Served(server)
            assert sandbox.run("echo $(whoami) $HOME", who.split()[0]).ok() == who
            assert "no user user" in sandbox.run("true", "user").error["message"]


def test_with_one_id_sudo_gives_root_and_no_third_user(box, image):
    with serve(box, *image, "--sudo") as server:
        sandbox = Served(server)
        assert sandbox.run(WHO).ok() == USER and sandbox.run(WHO, "root").ok() == ROOT
        assert sandbox.run("sudo whoami").ok() == "root\n"
        assert json.loads(sandbox.file("note", b"text", "root")[1])[0]["path"] == "/root/note"
        assert_refused(sandbox, "other", "subordinate ids")


def test_sudo_without_an_image_writes_nothing_of_the_hosts(box):
    with serve(box, "--sudo", "--ro", box.outside) as server:
        sandbox = Served(server)
        assert sandbox.run("whoami; sudo whoami", shell=("bash", "-lc")).ok() == "user\nroot\n"
        assert sandbox.run("echo $(whoami) $HOME", "root").ok() == "root /home/user\n"
        assert "Read-only" in sandbox.run(f"sudo touch {box.outside}/new").err
    assert not (box.outside / "new").exists()


def test_with_several_ids_every_account_is_real(box, several_ids, image):
    with serve(box, *image, "--sudo") as server:
        sandbox = Served(server)
        assert sandbox.run(WHO).ok() == USER and sandbox.run(WHO, "root").ok() == ROOT
        assert sandbox.run("sudo whoami; sudo -u node id -u").ok() == "root\n1000\n"
        assert sandbox.run("whoami > $(tty)", "other", pty=TERMINAL).ok() == "other\r\n"
        for who, home in (("user", "/home/user"), ("root", "/root"), ("other", "/home/other")):
            assert sandbox.file("deep/note", b"text", who)[0] == 200
            assert sandbox.call("MakeDir", who, path="~/made")[0] == 200
            for path in ("deep", "deep/note", "made"):
                assert sandbox.owner(f"{home}/{path}") == f"{who}:{who}"
        assert sandbox.call("MakeDir", path="/workspace")[0] == 200
        assert sandbox.owner("/workspace") == "user:user"
        sandbox.run(f"echo staged > {box.project}/a.txt").ok()
        sandbox.restart()
        assert sandbox.owner("deep/note") == sandbox.owner("/home/user") == "user:user"
        assert sandbox.owner("/home/other/deep/note") == "other:other"
        assert sandbox.control(method="DELETE")[0] == 204
    assert box.changes(sandbox.name) == ["M\ta.txt"]


def test_without_sudo_a_user_cannot_read_roots_files_even_with_a_signed_url(box, several_ids):
    image = import_image(box, directory("root"), file("answers", b"42", mode=0o600))
    with serve(box, *image, "--user", "root") as server:
        sandbox = Served(server)
        assert sandbox.run(WHO).ok() == ROOT and sandbox.run(WHO, "user").ok() == USER
        assert sandbox.file("/answers") == (200, b"42")
        assert sandbox.file("/answers", user="user")[0] == 403
        assert "denied" in sandbox.run("cat /answers", "user").err
        assert "--sudo" in sandbox.run("sudo cat /answers", "user").err
        edit = f"echo edited > {box.project}/a.txt"
        assert "denied" in sandbox.run(edit, "user").err
        sandbox.run(f"chown -R user: {box.project}").ok()
        sandbox.run(edit, "user").ok()

        def fetch(signed, asked, **headers):
            text = f"/answers:read:{signed}:{sandbox.sandbox['envdAccessToken']}"
            digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
            query = urlencode({"path": "/answers", "username": asked, "signature": "v1_" + digest})
            return server.ask("GET", f"/files?{query}", **headers)[0]

        assert (fetch("root", "root"), fetch("user", "user")) == (200, 403)
        assert (fetch("user", "root"), fetch("user", "user", **as_user("root"))) == (401, 403)


def test_a_code_context_belongs_to_the_user_who_made_it(user):
    with serve(user, "--sudo", "--hide", "/usr/lib/python3/dist-packages/jupyter_client") as server:
        sandbox = server.create()

        def execute(who, **fields):
            body = {"code": "import os; print('is root:', os.getuid() == 0)"} | fields
            status, lines = server.ask("POST", "/execute", body, sandbox, **as_user(who))
            return status, b"True" in lines

        assert [execute(who) for who in ("root", "user")] == [(200, True), (200, False)]
        made = json.loads(server.ask("POST", "/contexts", {}, sandbox, **as_user("root"))[1])
        assert execute("root", context_id=made["id"]) == (200, True)
        assert execute("user", context_id=made["id"])[0] == 400
