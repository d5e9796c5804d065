import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "tools, advice",
    [
        (["dnf", "rpm"], "run: dnf install fmt-devel\n"),
        (["pacman"], "run: pacman --sync --needed fmt\n"),
        ([], "what Debian calls: g++ make cmake ninja-build libfmt-dev"),
    ],
)
def test_without_apt_it_names_what_is_missing(tmp_path, tools, advice):
    """The package managers are mocks that have everything but fmt."""
    (tmp_path / "grep").symlink_to(shutil.which("grep"))
    for tool in tools:
        (tmp_path / tool).write_text('#!/bin/sh\ncase "$*" in *fmt*) exit 1;; esac\n')
        (tmp_path / tool).chmod(0o755)
    script = Path(__file__).with_name("need-packages.sh")
    result = subprocess.run([script, "build"], env={"PATH": tmp_path}, capture_output=True)
    assert result.returncode == 0 and advice in result.stderr.decode()
