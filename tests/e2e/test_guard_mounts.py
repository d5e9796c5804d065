"""The sandbox's mount table holds what the plan lists, and nothing of the host's root."""

import pytest
from box import tree_of
from images import import_busybox

pytestmark = pytest.mark.uid_matters

JAILS = pytest.mark.parametrize(
    "flags", [(), ("--backend", "chroot"), ("--allow-nesting",)], ids=["plain", "chroot", "nesting"]
)


@pytest.fixture
def image(box):
    return import_busybox(box)


@JAILS
def test_dot_dot_in_an_image_never_reaches_the_hosts_root(box, image, flags):
    decoy = f"/etc/..{box.outside}/decoy"
    assert box.host(f"cat {decoy}").ok() == "decoy\n"
    before = tree_of(box.outside)
    script = f"chmod 600 {decoy} || :; cat {decoy} || :; (echo x >> {decoy}) || :;"
    script += "cut -d' ' -f5 /proc/self/mountinfo | grep -cx /"
    assert box.run(script, *image, *flags).ok() == "1\n"
    assert tree_of(box.outside) == before


def test_nesting_works_in_an_image(box, image):
    box.run("busybox unshare -U true", *image, "--allow-nesting").ok()


@pytest.mark.parametrize("backend", ["namespace", "chroot"])
def test_an_image_keeps_the_directories_of_a_hidden_file_pinned(box, image, backend):
    flags = (*image, "--mode", "direct", "--backend", backend)
    box.run("mv src moved; mv moved src", *flags).ok()
    result = box.run("mv src moved", *flags, "--hide", "src/b.txt")
    assert "busy" in result.err and box.read("src/b.txt") == "two\n"
