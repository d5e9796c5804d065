"""Git's own files among the staged changes."""

from backends import borrow

borrow(
    globals(),
    "test_git",
    {"copies": "objects_that_are_missing", "moves-paths": "commits_survive_apply"},
)
