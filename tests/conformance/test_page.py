"""The server of `cordon ui`, and its distance from the sandbox, on every backend."""

import socket

import test_page_api as api
import test_page_guards as guards
from backends import not_for
from internet import connecting
from page_api import serve_page

page, work = api.page, api.work
test_hunks = api.test_hunks_are_applied_and_discarded_one_by_one
test_versions = api.test_nothing_is_done_to_a_version_that_was_not_shown
test_events = not_for("shares-host")(api.test_events_follow_a_sandbox_from_before_the_state_exists)
test_rules = not_for("shares-host")(guards.test_no_rule_lets_a_sandbox_reach_the_page)
test_live_rules = not_for("shares-host")(guards.test_neither_does_a_live_rule_or_an_approval)


def test_a_sandbox_cannot_connect_to_the_page_by_itself(box):
    with serve_page(box) as served:
        socket.create_connection((served.address, served.port)).close()
        control, inside = box.both(connecting(served.address, served.port))
    assert control == "connected" and inside.startswith("E")
