"""Shared terminals, and ssh into a sandbox."""

from backends import borrow, only_for
from test_editors import HOST, ssh

borrow(
    globals(),
    "test_attach",
    {
        "emulated": "is_suspended",  # Ctrl-Z works only inside
        # These are about the host's side alone.
        "engine machine remote shares-host": "sigterm_reaches another_command_still",
    },
)
borrow(
    globals(),
    "test_editors",
    {
        # These are about the host's side alone.
        "engine machine remote shares-host": "is_pinned stopped_sandbox nothing_of_the_host",
        # These have no sockets, and no images.
        "shares-host": "a_local_forward obeys_the_network an_image_needs that_fails_says",
        "moves-paths": "sftp_changes",
        "remote": "an_image_needs obeys_the_network",
    },
)


@only_for("shares-host")
def test_a_backend_without_sockets_refuses_a_forward_by_name(box, work):
    result = ssh(box, "-W", "localhost:7009", HOST)
    assert result.status == 255 and box.backend in result.err
