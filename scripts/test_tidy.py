import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parent
CLEAN = "int first() { return 1; }\n"
DIVISION = "int ratio(int by) {\n  if (by == 0) first();\n  return 1 / by;\n}\n"
NULL = "int* nothing() { return 0; }\n"


def private(text):
    return f"namespace {{\n{text}\n}}\n"


@pytest.fixture
def source(tmp_path):
    shutil.copy(SCRIPTS.parent / ".clang-tidy", tmp_path)
    (tmp_path / "build").mkdir()
    (tmp_path / "src").mkdir()
    declared = "int first(), second(), a(), b(), broken(), ratio(int by);\nint* nothing();\n"
    (tmp_path / "src/shared.h").write_text(f"#pragma once\n{declared}")
    return tmp_path / "src"


def tidy(source, *texts):
    """Lints a.cc, b.cc and so on, where each text starts on line 2. Gives findings and output."""
    files = [source / f"{name}.cc" for name, _ in zip("abc", texts)]
    for file, text in zip(files, texts):
        file.write_text(f'#include "shared.h"\n{text}')
    build = source.parent / "build"
    entries = [
        {"directory": str(build), "file": str(file), "command": f"c++ -Wall -o x.o -c {file}"}
        for file in files
    ]
    (build / "compile_commands.json").write_text(json.dumps(entries))
    result = subprocess.run(
        [sys.executable, SCRIPTS / "tidy.py", *files],
        env={**os.environ, "BUILD": str(build), "JOBS": "1"},
        capture_output=True,
        text=True,
    )
    findings = re.findall(r"(\w+\.\w+:\d+):\d+: error: .*\[([\w.-]+)", result.stdout)
    assert (result.returncode, result.stderr) == (1 if findings else 0, "")
    return {" ".join(finding) for finding in findings}, result.stdout


def test_clean_files_need_no_second_run(source):
    assert tidy(source, CLEAN, "int second() { return first(); }") == (set(), "")


@pytest.mark.parametrize(
    "text, line, check",
    [
        (DIVISION, 4, "clang-analyzer-core.DivideZero"),
        (NULL, 2, "modernize-use-nullptr"),
        ("int broken() { return missing; }", 2, "clang-diagnostic-error"),
        (private("void idle() {}"), 3, "clang-diagnostic-unused-function"),
        (private("const int kIdle = 1;"), 3, "clang-diagnostic-unused-const-variable"),
        ('#include "shared.h"\n', 2, "readability-duplicate-include"),
        ("#ifndef A\n#ifndef A\n#endif\n#endif\n", 3, "readability-redundant-preprocessor"),
    ],
)
def test_a_fault_is_reported_at_its_own_line(source, text, line, check):
    findings, output = tidy(source, CLEAN, text, "int third();\n")
    assert findings == {f"b.cc:{line} {check}"}
    assert "src: b.cc\n" in output


def test_a_fault_in_a_header_is_reported(source):
    (source / "faulty.h").write_text(f"inline {NULL}")
    findings, _ = tidy(source, CLEAN, '#include "faulty.h"\n')
    assert findings == {"faulty.h:1 modernize-use-nullptr"}


def test_a_harmless_caller_hides_nothing(source):
    findings, _ = tidy(source, "int first() { return 1; }\nint b() { return ratio(1); }", DIVISION)
    assert findings == {"b.cc:4 clang-analyzer-core.DivideZero"}


@pytest.mark.parametrize(
    "unused, use, check",
    [
        ("using n::f;", "using n::f;\nint b() { return f(); }", "misc-unused-using-decls"),
        ("namespace m = n;", "int b() { return n::f(); }", "misc-unused-alias-decls"),
        ("struct S;", "S* b();", "bugprone-forward-declaration-namespace"),
        (
            "void* operator new(decltype(sizeof 0));",
            "void operator delete(void*) noexcept;",
            "cert-dcl54-cpp",
        ),
    ],
)
def test_a_later_use_hides_nothing(source, unused, use, check):
    (source / "shared.h").write_text("#pragma once\nnamespace n {\nint f();\nstruct S {};\n}\n")
    assert f"a.cc:2 {check}" in tidy(source, unused, use)[0]


def test_a_macro_stays_in_its_file(source):
    findings, _ = tidy(source, "#define QUIET\n", f"#ifndef QUIET\n{NULL}#endif\n")
    assert findings == {"b.cc:3 modernize-use-nullptr"}


def test_colliding_names_are_kept_apart(source):
    texts = [private("const int kSize = 1;") + f"int {f}() {{ return kSize; }}" for f in "ab"]
    assert tidy(source, *texts) == (set(), "")


def test_an_unforeseen_collision_neither_fails_nor_hides(source):
    texts = [private(f"enum {name} {{ kSame }};") for name in ("One", "Two")]
    assert tidy(source, *texts)[0] == set()
    assert tidy(source, *texts, DIVISION)[0] == {"c.cc:4 clang-analyzer-core.DivideZero"}


def test_a_directory_keeps_its_own_checks(source):
    (source / ".clang-tidy").write_text(
        "InheritParentConfig: true\nChecks: '-modernize-use-nullptr,google-runtime-int'\n"
    )
    findings, output = tidy(source, NULL, "long wide();\n")
    assert findings == {"b.cc:2 google-runtime-int"}
    assert "src: b.cc\n" in output
