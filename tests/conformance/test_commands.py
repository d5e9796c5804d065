"""Exit statuses, streams, signals, terminals and exec."""

from backends import borrow

borrow(globals(), "test_signals_and_streams")
borrow(globals(), "test_terminal")
borrow(globals(), "test_live")
