import subprocess
import sys
from pathlib import Path

import pytest


def check(source):
    script = Path(__file__).with_name("check_layers.py")
    return subprocess.run([sys.executable, script, source], capture_output=True, text=True)


@pytest.mark.parametrize(
    "file, header, complaint",
    [
        ("plan/a.cc", "sys/b.h", ""),
        ("plan/a.cc", "plan/b.h", ""),
        ("backend/vm/a.cc", "backend/vm/b.h", ""),
        ("plan/host/a.cc", "plan/b.h", ""),
        ("sandbox/a.cc", "sandbox/state/b.h", ""),
        ("sandbox/state/a.cc", "sandbox/b.h", "not in a layer above"),
        ("sandbox/limits/a.cc", "sandbox/supervisor/b.h", "not in a layer above"),
        ("sys/a.h", "plan/b.h", "a.h:1: plan/b.h is not in a layer above"),
        ("plan/a.cc", "workspace/b.h", "not in a layer above"),
        ("backend/vm/a.cc", "backend/namespace/b.h", "not in a layer above"),
        ("plan/a.cc", "sys/../cli/b.h", "not in a layer above"),
        ("plan/a.cc", "../cli/b.h", "by its path from src/"),
        ("misc/a.cc", "sys/b.h", "in no layer"),
        ("plan/a.txt", "sys/b.h", "holds no C++"),
    ],
)
def test_an_include_is_judged_by_its_layer(tmp_path, file, header, complaint):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include "{header}"\n')
    result = check(tmp_path)
    assert result.returncode == (1 if complaint else 0)
    assert complaint in result.stderr
