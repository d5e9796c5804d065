"""The page of `cordon ui`, in Chromium. The cases are Playwright's, in web/tests."""

import json
import os
import shutil
import subprocess

import pytest
from box import REPOSITORY

WEB = REPOSITORY / "web"
SPECS = sorted(path.name.split(".")[0] for path in WEB.glob("tests/*.spec.ts"))
ONLINE = {"network", "screens"}


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS)
def test_in_chromium(request, user, spec):
    """CORDON_TEST_PAGE narrows the cases by title, and CORDON_TEST_SHOTS keeps the screenshots."""
    if spec in ONLINE:
        request.getfixturevalue("internet")
    world = {name: getattr(user, name) for name in ("program", "uid", "gid", "env")}
    world |= {"root": str(user.root), "chromium": shutil.which("chromium")}
    command = ["node_modules/.bin/playwright", "test", f"tests/{spec}.spec.ts"]
    command += ["--output", REPOSITORY / "build/page-results" / spec]
    if titles := os.environ.get("CORDON_TEST_PAGE"):
        command += ["--grep", titles, "--pass-with-no-tests"]
    environment = os.environ | {"CORDON_TEST_WORLD": json.dumps(world)}
    assert subprocess.run(command, cwd=WEB, env=environment).returncode == 0
