"""Exit statuses, streams, signals, terminals and exec."""

from backends import borrow

borrow(
    globals(),
    "test_signals_and_streams",
    {
        # These count Cordon's own processes. test_contract.py has their like for every backend.
        "engine machine shares-host": "background_processes_end",
        "daemon machine remote": "nothing_outlives_a_killed",
        "engine machine shares-host remote": "the_mounts_end_with",
        "daemon emulated machine remote": "sigtstp_without_a_terminal",
        # Its notice is among the output.
        "shares-host remote": "keep_their_order standard_names_in_dev",
        # It sees the host's processes.
        "shares-host moves-paths": "orphans_are_reaped",
        # Its /proc lacks the fields.
        "emulated": "signal_that_the_caller_ignores",
        # Input that they are sent cannot be put back.
        "emulated machine remote": "stays_in_a_pipe_too",
    },
)
borrow(
    globals(),
    "test_terminal",
    {
        # These look at the workload's processes from the host, or at its own /dev/pts.
        "daemon emulated": "does_not_escape_its_time_limit",
        "moves-paths": "a_terminal_of_its_own",
        # It has no /dev/tty, and Ctrl-Z works only inside.
        "emulated": "test_dev_tty less_inside suspends_the_whole_job test_vim",
    },
)
borrow(
    globals(),
    "test_live",
    {
        "daemon machine": "stop_asks_first",
        "daemon": "after_a_crash_ls_tells",
        "shares-host": "create_holds_none a_secrets_value_is_refused commands_share_the_sandbox",
        "remote": "create_holds_none",  # its notice is among the output
        # These use /tmp, or the workspace's own path.
        "moves-paths": """a_second_create directory_and_variables
            many_commands_at_once test_a_terminal exec_joins_a_run stop_gives_a_runs
            stop_asks_first out_of_a_sandboxs_sight""",
    },
)
# Under emulation, that much output can take longer than the grace.
borrow(globals(), "test_late_output", {"machine": "a_slow_reader"})
