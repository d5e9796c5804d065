"""A sandbox continues on its image until it is given another, or leaves it."""

import json

import pytest
from images import busybox, file, tar
from serving import serve
from test_policy_files import ceiling  # noqa: F401

WHICH = "cat /etc/edition /etc/mine 2>/dev/null || :"


def add_image(box, edition, name="test"):
    archive = tar(*busybox(), file("etc/edition", f"{edition}\n".encode()))
    box.cordon("image", "import", "-", name, input=archive).ok()


def which(box, *flags):
    return box.run(WHICH, *flags).ok().split()


@pytest.fixture
def started(user):
    """Its default sandbox is on the image, and has changed it."""
    add_image(user, "old")
    user.run("echo mine > /etc/mine; touch made", "--image", "test").ok()
    return user


@pytest.mark.parametrize("name_moves", [False, True])
def test_every_way_to_continue_has_the_image(started, name_moves):
    box = started
    if name_moves:
        add_image(box, "new")
    result = box.run(WHICH)
    assert result.ok() == "old\nmine\n" and "continuing on the image test:latest" in result.err
    assert ("as it was" in result.err) == name_moves
    assert box.plan()["image"]["id"] == box.log(event="start")[0]["image_id"]
    box.create()
    assert box.exec(WHICH).ok() == "old\nmine\n"
    box.cordon("move", ".", "--backend", "namespace").ok()
    assert box.exec(WHICH).ok() == "old\nmine\n"
    box.cordon("stop").ok()
    box.cordon("fork", ".", "twin").ok()
    box.cordon("cp", "twin:/etc/mine", box.outside / "copied").ok()
    assert box.read(box.outside / "copied") == "mine\n"
    box.cordon("apply").ok()
    assert which(box) == which(box, "--name", "twin") == ["old", "mine"]
    assert which(box, "--new") == which(box, "--rm") == which(box, "--name", "other") == []


def test_a_move_keeps_the_image_that_its_name_has_left(started):
    add_image(started, "new")
    started.cordon("move", ".", "--backend", "chroot").ok()
    assert which(started) == ["old", "mine"]
    started.cordon("move", ".", "--backend", "chroot", "--image", "test").ok()
    assert which(started) == ["new"]


def test_naming_an_image_changes_it_and_a_rollback_changes_it_back(started):
    box = started
    box.cordon("checkpoint", ".", "before").ok()
    add_image(box, "new")
    result = box.run(WHICH, "--image", "test")
    assert result.ok() == "new\n" and which(box) == ["new"]
    earlier = result.err.partition("`--image ")[2].partition("`")[0]
    assert which(box, "--image", earlier) == ["old", "mine"]
    assert which(box, "--image", "test") == ["new"]
    box.cordon("rollback", ".", "before").ok()
    assert which(box) == ["old", "mine"]


def test_leaving_the_image(started):
    box = started
    box.run("true", "--no-image", "--image", "test").refused("--no-image", "test:latest")
    assert box.plan("--no-image")["image"] is None and which(box) == ["old", "mine"]
    assert which(box, "--no-image") == which(box) == []
    assert which(box, "--image", "test") == ["old", "mine"]
    box.cordon("move", ".", "--backend", "chroot", "--without", "image").ok()
    assert which(box) == []


def test_the_hosts_programs_never_take_its_place_unasked(started):
    box = started
    remote = ("--backend", "kubernetes")
    for flags in (("--backend", "landlock"), remote):
        box.run("true", *flags).refused("this backend cannot run", "--no-image")
    box.run("true").ok()
    box.cordon("move", ".", "--backend", "landlock").refused("--without image")
    box.cordon("image", "rm", "test").refused("--force")
    box.cordon("image", "rm", "--force", "test").ok()
    add_image(box, "new")
    box.run("true").refused("test:latest, which has been removed")
    assert which(box, "--no-image") == []


def test_the_ceiling_holds_for_a_kept_image(started, ceiling):  # noqa: F811
    add_image(started, "new")
    ceiling('image = "test"')
    assert which(started) == ["old", "mine"]
    ceiling('image = "approved"')
    started.run("true").refused("/etc/cordon/policy.toml forbids")


def test_a_served_sandbox_resumes_on_the_image_that_it_had(user):
    add_image(user, "old")
    with serve(user, "--image", "test") as server:
        sandbox = server.create()
        path = f"/sandboxes/{sandbox['sandboxID']}"
        assert server.ask("POST", f"{path}/pause", {"memory": False})[0] == 204
        add_image(user, "new")
        resumed = json.loads(server.ask("POST", f"{path}/connect", {"timeout": 60})[1])
        for each, edition in ((resumed, "old"), (server.create(), "new")):
            server.run(each, f"cp /etc/edition {user.project}")
            assert f"+{edition}" in user.cordon("diff", each["sandboxID"]).ok()
