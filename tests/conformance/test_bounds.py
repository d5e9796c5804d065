"""Limits, and what can be seen."""

from backends import borrow

borrow(globals(), "test_limits")
borrow(globals(), "test_guard_files")
borrow(globals(), "test_guard_processes")
borrow(globals(), "test_policy_paths")
