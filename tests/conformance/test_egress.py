"""The network, secrets and approvals."""

from backends import borrow

borrow(globals(), "test_network")
borrow(globals(), "test_network_secrets")
borrow(globals(), "test_network_ports")
borrow(globals(), "test_network_approvals")
borrow(globals(), "test_network_requests")
borrow(globals(), "test_network_clients")
