"""Changes to a running sandbox, on every backend."""

from backends import borrow

borrow(globals(), "test_live_changes")
borrow(globals(), "test_auto_apply")
