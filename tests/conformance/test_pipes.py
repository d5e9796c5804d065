"""Pipes that a command's arguments name."""

from backends import borrow

borrow(globals(), "test_argument_pipes")
