"""Limits, and what can be seen. `verify` covers the guards that these leave out."""

from backends import borrow, only_for

borrow(
    globals(),
    "test_limits",
    {
        "daemon emulated shares-host pod": "the_default_process_limit",
        "moves-paths": "what_no_process_shows",
        "engine machine shares-host remote": "that_can_mount",
        # It counts paused time as used.
        "emulated": "test_cpus",
    },
)
borrow(
    globals(),
    "test_guard_files",
    {
        # Their /dev and /proc are their own, and they pass no device.
        "engine machine pod": "system_directories_are_read_only a_device_needs kernel_internals",
        "engine": "cannot_be_moved_aside",
        "remote": "a_device_needs cannot_be_moved_aside",
        # The daemon does not see the test's own mounts.
        "daemon": "a_mount_inside_a_read_only_path",
        "emulated machine shares-host": "a_host_socket_needs",
        "engine machine shares-host remote": "landlock_holds_where",
        "shares-host": "callers_pipes",
        "no-real-writes": """rm_rf_loses rw_writes_real rw_inside_the state_directory_is_out
            read_only_paths_cannot readonly_mode a_host_socket_needs above_the_workspace""",
    },
    never="moves-paths",
)
borrow(
    globals(),
    "test_policy_paths",
    {
        "engine moves-paths pod": "a_home_behind_links",
        "shares-host": "thousands_of_hidden",
        # Neither can hide a path among real, writable ones.
        "moves-paths no-real-writes": "marks_in_the_real_index marks_are_cleared_for under_rw_too",
    },
)


borrow(
    globals(),
    "test_guard_hidden",
    {
        # They make no overlay, and another machine has a copy.
        "remote moves-paths no-real-writes daemon emulated": "is_covered_again stays_read_only",
        "copies": "never_readable_while a_hidden_link_that",
        "remote no-real-writes": "is_not_staged in_a_bare_repository survives_a_prune is_granted",
    },
    never="moves-paths",
)
borrow(globals(), "test_beside_workspace", never="moves-paths remote")
borrow(
    globals(),
    "test_runaway",
    {
        "daemon remote moves-paths": "it_fills last_inode is_stopped_too goes_on",
        "no-real-writes": "it_fills",
        # Under emulation, these start too many processes.
        "machine": "it_fills last_inode is_stopped_too",
    },
)


@only_for("engine")
def test_a_hidden_file_that_the_host_replaces_is_covered_again_or_ends_the_run(box):
    key = box.write(box.outside / "key", "made-up\n")
    after = f"for _ in $(seq 600); do test -s {key} || exit 0; sleep .1; done"
    can_mount = box.backend != "gvisor" and (box.is_root or box.backend != "docker")
    flags = ("--ro", box.outside, "--hide", key)
    with box.live(":", after if can_mount else "sleep 60", *flags, status=None) as run:
        box.write(box.outside / "draft", "made-up\n").rename(key)
    assert run.returncode == (0 if can_mount else 125), run.complained
    assert can_mount or b"was replaced on the host" in run.complained


@only_for("emulated machine")
def test_a_directory_in_memory_is_no_larger_than_the_disk_limit(box):
    box.run("head -c 40M /dev/zero > /tmp/big").ok()
    assert "No space left" in box.run("head -c 40M /dev/zero > /tmp/big", "--disk", "10M").err
