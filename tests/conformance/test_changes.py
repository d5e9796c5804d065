"""Staged changes."""

from backends import borrow

borrow(globals(), "test_workspace")
borrow(globals(), "test_apply")
borrow(globals(), "test_git")
borrow(globals(), "test_diff")
borrow(globals(), "test_sandboxes")
borrow(globals(), "test_copy")
