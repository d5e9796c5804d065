"""The backends as the suite knows them, and which tests apply to which."""

import importlib
import inspect

import pytest

# What sets a backend apart. A test that cannot apply to one of these says so with `not_for`.
TRAITS = {
    "namespace": set(),
    "chroot": {"shares-host"},
    "landlock": {"shares-host", "copies", "moves-paths"},
    "docker": {"engine", "copies", "daemon"},
    "podman": {"engine", "copies", "daemon"},
    "containerd": {"engine", "copies", "daemon", "root-only"},
    "nspawn": {"engine", "copies", "root-only"},
    "gvisor": {"engine", "copies", "emulated", "root-only"},
}
CASES = [(name, "root") for name in TRAITS]
CASES += [(name, "user") for name in TRAITS if "root-only" not in TRAITS[name]]


def not_for(traits):
    return pytest.mark.not_for(*traits.split())


def only_for(trait):
    return pytest.mark.only_for(trait)


def applies(item, name):
    lacking = {trait for mark in item.iter_markers("not_for") for trait in mark.args}
    needed = {trait for mark in item.iter_markers("only_for") for trait in mark.args}
    return not lacking & TRAITS[name] and needed <= TRAITS[name]


def borrow(into, module_name, left_out=None):
    """Takes over the fixtures of a file in tests/e2e, and each of its tests that acts in a `box`.

    `left_out` maps a test's name, less "test_", to the traits that rule it out, or to "all".
    """
    left_out = dict(left_out or {})
    for name, value in vars(importlib.import_module(module_name)).items():
        if hasattr(value, "_pytestfixturefunction") or hasattr(value, "_fixture_function_marker"):
            into[name] = value
        elif name.startswith("test_") and not {"user", "root"} & set(
            inspect.getfullargspec(value).args
        ):
            traits = left_out.pop(name.removeprefix("test_"), "")
            assert name not in into, name
            if traits != "all":
                into[name] = not_for(traits)(value)
    assert not left_out, f"{module_name} has no test {left_out}"
