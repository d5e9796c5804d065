import subprocess
import sys
from pathlib import Path

import pytest


def within(space, text):
    return f"namespace {space}{' ' * bool(space)}{{\n{text}\n}}  // namespace {space}\n"


@pytest.mark.parametrize(
    "first, second, name",
    [
        ("struct Tool {\n};", "class Tool : public Base {\n};", "Tool"),
        (within("a", "enum class Kind : int {};"), within("a", "struct Kind {};"), "a::Kind"),
        ("inline constexpr int kMost = 1;", "inline const long kMost{2};", "kMost"),
        ("inline int size(int a) { return a; }", "inline int size(int a) {\n}", "size(int a)"),
        ("inline int size(int a) { return a; }", "inline int size(Tool a) {\n}", ""),
        ("struct Tool {};", "struct Tool;", ""),
        (within("a", "struct Tool {};"), within("b", "struct Tool {};"), ""),
        (within("", "struct Tool {};"), within("", "struct Tool {};"), ""),
    ],
)
def test_a_name_that_two_files_define_is_reported(tmp_path, first, second, name):
    (tmp_path / "a.h").write_text(first)
    (tmp_path / "b.cc").write_text(second)
    script = Path(__file__).with_name("check_names.py")
    result = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert result.returncode == bool(name)
    assert (f"b.cc: {name} is defined in" in result.stderr) == bool(name)
