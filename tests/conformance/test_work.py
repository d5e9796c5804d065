"""Real tools, and the log of what they did."""

from backends import borrow

borrow(
    globals(),
    "test_real_work",
    {
        "shares-host": "a_node_script unix_sockets_between",
        "moves-paths": """caches_and_temporary tools_in_the_home unpacking_and_copying
            multiprocessing""",
        "no-real-writes": "tools_in_the_home",
        # A remote machine gets no toolchain.
        "remote": "a_link_left_in every_installed_version in_a_system_directory",
        "daemon": "in_a_system_directory",  # the engine does not see a test's own mounts
        # A Pod's own filter keeps gdb from turning random addresses off, and it warns.
        "emulated moves-paths pod": "gdb_and_strace",
    },
)
borrow(
    globals(),
    "test_trace",
    {"shares-host": "the_network_still_work", "moves-paths": "programs_and_denied_files"},
    never="emulated pod",
)
