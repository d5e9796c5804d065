"""Real tools, and the log of what they did."""

from backends import borrow

borrow(globals(), "test_real_work")
borrow(globals(), "test_log")
borrow(globals(), "test_trace")
