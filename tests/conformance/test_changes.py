"""Staged changes, and cp."""

from backends import borrow

borrow(
    globals(),
    "test_copy",
    {"moves-paths": "names_work_as_with_cp links_made_inside keeps_the_view set_id_bits"},
)
borrow(
    globals(),
    "test_workspace",
    {
        # These are about the overlay.
        "copies": """a_nested_mount_means
            state_directory_on_an_overlay another_owners_file killed_halfway""",
        "moves-paths": "renames_that_must_fail is_the_enclosing_work_tree",
        "no-real-writes": "a_direct_run_shows beside_real_files",
        "emulated": "can_be_exchanged",
    },
)
