"""Toolchains, caches and the registries' settings, with an overlay and without one."""

from backends import borrow, not_for, only_for
from registries import TOKEN
from test_caches import DECOY, plant_credentials

WITH_OVERLAYS = """writes_work_and_stay a_mask_holds shows_nothing_else reaches_a_running
    checkpoints_and_forks count_towards a_home_with_mounts with_nesting"""

borrow(
    globals(),
    "test_toolchains",
    {
        "copies": WITH_OVERLAYS,
        "shares-host machine": "with_nesting",  # a machine's own namespaces reach no mask
        "remote": "asdfs_settings playwrights_browsers mise_runs mise_trusts",
        "moves-paths": "playwrights_browsers mise_runs mise_trusts does_not_stay_behind",
        "daemon": "mise_runs mise_trusts",  # the engine does not see a test's own mounts
    },
)


@not_for("copies")
def test_a_cache_is_copy_on_write(box):
    package = box.write(box.home / ".cache/pip/package", "host\n")
    box.run(f"echo inside >> {package}", "--cache", "pip").ok()
    assert box.run(f"cat {package}", "--cache", "pip").ok() == "host\ninside\n"
    assert package.read_text() == "host\n"


@only_for("copies")
def test_without_an_overlay_a_cache_is_refused_by_name(box):
    package = box.write(box.home / ".cache/pip/package", "host\n")
    box.run(":", "--cache", "pip").refused(box.backend, "--cache pip", "no overlay")
    box.write(box.settings, box.settings.read_text() + '[files]\ncache = ["pip"]\n')
    result = box.run(f"cat {package} || true")
    assert result.ok() == "" and "your pip cache is not shown" in result.err


@only_for("copies")
@not_for("remote")
def test_without_an_overlay_a_toolchain_is_read_only(box):
    settings = box.write(box.home / ".rustup/settings.toml", "old\n")
    result = box.run("cat ~/.rustup/settings.toml; echo new > ~/.rustup/settings.toml")
    assert result.status != 0 and result.out == settings.read_text() == "old\n"


@only_for("moves-paths")
def test_a_link_in_place_of_a_mount_does_not_stay_behind(box):
    box.run("test -s ~/.tool.json", "--ro", box.write(box.home / ".tool.json", "{}")).ok()
    box.run("test ! -L ~/.tool.json").ok()


def test_no_tools_credential_can_be_read(box):
    plant_credentials(box)
    box.write("control", "a-control-text")
    assert box.run("grep -rlsf - . || true", input=b"a-control-text").ok() == "./control\n"
    assert box.run(f"grep -rlsaf - ~ {box.home} || true", input=DECOY.encode()).ok() == ""


@not_for("shares-host")
def test_a_registrys_settings_arrive_with_a_placeholder(box):
    box.write(box.home / ".npmrc", f"registry=https://a.test/\n//a.test/:_authToken={TOKEN}")
    inside = box.run("cat ~/.npmrc", "--allow", "@npm").ok()
    assert "a.test/:_authToken=cordon-" in inside and TOKEN not in inside
    box.run("test ! -e ~/.npmrc").ok()
