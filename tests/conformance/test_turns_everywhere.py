"""Hooks, pauses and the rollback to a turn, on every backend."""

from backends import borrow

borrow(globals(), "test_turns", {"remote shares-host": "needs_no_shell"})
