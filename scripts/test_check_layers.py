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
        ("backend/vm/a.cc", "backend/engine/b.h", ""),
        ("backend/registry.cc", "backend/vm/b.h", ""),
        ("remote/agent/a.cc", "runtime/b.h", ""),
        ("remote/a.cc", "runtime/b.h", "not in a layer above"),
        ("backend/vm/a.cc", "backend/registry.h", "not in a layer above"),
        ("limits/a.cc", "supervisor/b.h", "not in a layer above"),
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


@pytest.mark.parametrize(
    "file, text, complaint",
    [
        ("plan/a.cc", "if (backend.traits.is_vm) return;", ""),
        ("backend/vm/a.cc", "return {.name = kName, .traits = {.is_vm = true}};", ""),
        ("runtime/a.cc", "if (plan.backend.traits.is_vm) return;", "only plan/ reads"),
        ("cli/a.cc", "auto all = backend->spec().traits;", "only plan/ reads"),
        ("sys/a.h", "inline namespace sys {", ""),
        ("cli/a.h", "namespace cordon::plan {", "namespace is cordon::cli"),
    ],
)
def test_traits_and_namespaces_stay_in_their_layer(tmp_path, file, text, complaint):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(text)
    result = check(tmp_path)
    assert result.returncode == (1 if complaint else 0)
    assert complaint in result.stderr
