"""An image's user, directory and home, and sudo, on each backend that runs images."""

import pytest
from backends import borrow, not_for, only_for
from images import directory
from test_image_users import HOME, LARGE
from user_images import import_image

NO_IMAGES = "moves-paths remote"

# An agent's profile and apt need a network.
borrow(globals(), "test_image_users", {"shares-host": "commands_start logins_settings"}, NO_IMAGES)
borrow(globals(), "test_sudo", {"shares-host": "apt_get_install"}, NO_IMAGES)


@pytest.mark.smoke
@not_for(NO_IMAGES)
def test_an_images_user_has_its_home_and_sudo(box):
    image = import_image(box, *HOME, *LARGE, directory("app"), User="node", WorkingDir="/app")
    script = f"""echo $(id -u) $PWD $HOME; cat ~/.nvm/7; touch ~/.nvm/new {box.project}/made
        sudo sh -ec 'id -u; touch /etc/new; chown 5 /etc/new'"""
    assert box.run(script, *image, "--sudo").ok() == "1000 /app /home/node\nnvm\n0\n"
    assert box.changes() == ["A\tmade"]


@only_for("pod")
def test_a_remote_container_refuses_sudo(box):
    box.run("true", "--sudo").refused("kubernetes", "--sudo")


@only_for("machine")
def test_a_machines_root_has_every_user(box):
    box.create(*import_image(box), "--user", "root", "--sudo")
    script = "echo $(id -u) $(id -G); sudo mount -t tmpfs none src; sudo -u node id -u"
    assert box.exec(script, "--user", "other").ok() == "1500 1600 50\n1000\n"
