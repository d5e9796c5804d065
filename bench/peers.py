#!/usr/bin/python3
"""Times a default start against those of other sandboxes for agents, each with its own defaults.

Usage, as root: tests/conformance/engines.sh bench/peers.py
"""

import os
from functools import partial

from backends import TRUE, bare_run, make_root
from harness import REPOSITORY, alternate, report_times, seconds, throwaway_world

AGENTS = REPOSITORY / "build/agents"


def main() -> None:
    if not os.environ.get("CORDON_TEST_ENGINES") or not (AGENTS / "srt").exists():
        print(
            "other sandboxes are left out: that needs root, engines.sh and scripts/need-agents.sh"
        )
        return
    with throwaway_world() as world:
        os.environ["PATH"] = f"{REPOSITORY}/build/clients/node/bin:{os.environ['PATH']}"
        # Its own program, without the Node script that npm puts in front of it.
        [codex] = (path for path in AGENTS.glob("codex/**/vendor/**/codex") if path.is_file())
        peers = {
            "codex sandbox": [str(codex), "sandbox", "--", TRUE],
            "sandbox-runtime": [str(AGENTS / "srt/bin/srt"), TRUE],
            "docker run": bare_run("docker", make_root(world)).split(),
        }
        os.chdir(world.project("peers"))
        ours = partial(seconds, world.sandboxed(TRUE))
        for name, command in peers.items():
            times = alternate(ours, partial(seconds, command), 20, 0.05)
            report_times(f"start against {name}", times, "that", 1)


if __name__ == "__main__":
    main()
