#!/usr/bin/python3
"""Measures the page of `cordon ui` in Chromium. web/bench/page.spec.ts takes the times."""

import json
import os
import re
import shutil
import subprocess
import sys

from harness import REPOSITORY, UNUSED_ID, report, throwaway_world

ROWS = {
    "overview": ("the page with 200 sandboxes", "from navigation to paint; 20 are running", 500),
    "diff": ("a diff of 5,000 files", "from navigation to its first lines", 1000),
    "frame": ("a frame while it scrolls", "95th percentile; 16.7 ms is 60 a second", 20),
    "change": ("a change inside, on the page", "from the write to its line", 500),
}


def main() -> None:
    path = os.environ["PATH"]
    chromium = shutil.which("chromium")
    with throwaway_world() as world:
        uid, gid = (os.geteuid(), os.getegid()) if os.geteuid() else (UNUSED_ID, UNUSED_ID)
        world.root.chmod(0o755)
        description = {"root": str(world.root), "program": world.cordon, "chromium": chromium}
        settings = json.dumps({**description, "uid": uid, "gid": gid, "env": dict(os.environ)})
        command = ["node_modules/.bin/playwright", "test", "bench/page.spec.ts", *sys.argv[1:]]
        result = subprocess.run(
            [*command, "--output", str(world.root / "results")],
            cwd=REPOSITORY / "web",
            env={**os.environ, "PATH": path, "CORDON_TEST_WORLD": settings},
            stdout=subprocess.PIPE,
            text=True,
        )
    if result.returncode != 0:
        sys.exit(result.stdout)
    for key, milliseconds in re.findall(r"^figure (\w+) (\S+)$", result.stdout, re.MULTILINE):
        name, method, bound = ROWS[key]
        report(name, method, float(milliseconds), " ms", bound, at_most=True)


if __name__ == "__main__":
    main()
