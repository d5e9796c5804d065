"""Limits, and what can be seen. `verify` covers the guards that these leave out."""

from backends import borrow, only_for

borrow(
    globals(),
    "test_limits",
    {
        "daemon emulated shares-host pod": "the_default_process_limit",
        "moves-paths": "what_no_process_shows",
        "engine machine shares-host far": "that_can_mount",
        # It counts paused time as used.
        "emulated": "test_cpus",
    },
)
borrow(
    globals(),
    "test_guard_files",
    {
        # Their /dev and /proc are their own, and they pass no device.
        "engine machine pod": "system_folders_are_read_only a_device_needs kernel_internals",
        "engine": "cannot_be_moved_aside",
        "far": "a_device_needs cannot_be_moved_aside",
        # The daemon does not see the test's own mounts.
        "daemon": "a_mount_inside_a_read_only_path",
        "emulated machine shares-host": "a_host_socket_needs",
        "engine machine shares-host far": "landlock_holds_where",
        "shares-host": "callers_pipes",
        "no-real-writes": """rm_rf_loses rw_writes_real rw_inside_the state_folder_is_out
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


@only_for("emulated machine")
def test_a_folder_in_memory_is_no_larger_than_the_disk_limit(box):
    box.run("head -c 40M /dev/zero > /tmp/big").ok()
    assert "No space left" in box.run("head -c 40M /dev/zero > /tmp/big", "--disk", "10M").err
