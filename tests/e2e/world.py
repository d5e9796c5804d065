"""Making and removing a test's throwaway world."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from box import UNUSED_ID, Box, wait_until


def remove(path):
    subprocess.run(["chmod", "-R", "u+rwX", path], check=False)
    # An engine may still be clearing up after a killed run.
    wait_until(lambda: subprocess.run(["rm", "-rf", "--one-file-system", path]).returncode == 0)


def make_box(installed, who, uid=UNUSED_ID):
    if who == "root" and os.geteuid() != 0:
        pytest.skip("needs root")
    root = Path(tempfile.mkdtemp(prefix="cordon-test-", dir="/var/tmp"))
    root.chmod(0o755)
    box = Box(root, installed / "bin/cordon", 0 if who == "root" else os.geteuid() or uid)
    yield box
    if os.path.isdir(box.state) and any(box.state.glob("sandboxes/*/control")):
        box.cordon("stop", "--all", "--grace", "0", cwd=root)
    remove(root)
