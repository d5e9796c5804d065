"""Runs inside the guest: takes commands from a virtio-serial port until the host hangs up.

A request is one line, a JSON list of arguments. A reply is any number of `output LENGTH` lines,
each followed by that many bytes, and then one `exit STATUS` line.
"""

import fcntl
import json
import os
import select
import sys
from typing import BinaryIO

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin"}


def send(port: BinaryIO, message: bytes) -> None:
    while message:
        written = port.write(message)
        message = message[written:]


def run(port: BinaryIO, command: list[str]) -> int:
    reader, writer = os.pipe()
    redirections = [(os.POSIX_SPAWN_DUP2, writer, 1), (os.POSIX_SPAWN_DUP2, writer, 2)]
    pid = os.posix_spawnp(command[0], command, ENVIRONMENT, file_actions=redirections)
    pidfd = os.pidfd_open(pid)
    # A daemon may hold the pipe for ever, so the command's exit ends the reply, not end of file.
    ended = False
    while not ended:
        ready = select.select([reader, pidfd, port], [], [])[0]
        if port in ready:  # The host says nothing during a command, so it has hung up.
            sys.exit()
        ended = pidfd in ready
        if select.select([reader], [], [], 0)[0]:
            output = os.read(reader, fcntl.fcntl(reader, fcntl.F_GETPIPE_SZ))
            send(port, b"output %d\n%s" % (len(output), output))
    for fd in (reader, writer, pidfd):
        os.close(fd)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return status if status >= 0 else 128 - status


def main() -> None:
    with open(sys.argv[1], "r+b", buffering=0) as port:
        send(port, b"ready 0\n")
        for request in open(port.fileno(), "rb", closefd=False):
            send(port, b"exit %d\n" % run(port, json.loads(request)))


if __name__ == "__main__":
    main()
