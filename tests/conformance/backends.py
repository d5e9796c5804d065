"""The backends as the suite knows them, and which tests apply to which."""

import importlib
import inspect
import os

import pytest
from test_policy_paths import NOT_UTF8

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
    "vm": {"machine"},
    "ssh": {"remote", "copies", "no-real-writes"},
    "kubernetes": {"remote", "pod", "copies", "no-real-writes"},
}
# These add a machine to `ssh`, and have tests of their own.
PROVISIONERS = {"vagrant", "ec2"}
CASES = [(name, "root") for name in TRAITS]
CASES += [(name, "user") for name in TRAITS if "root-only" not in TRAITS[name]]
# Where --disk is a full directory instead, or misses something and `explain` says so.
UNMETERED = {
    "root-tmp": {"emulated", "machine"},
    "user-tmp": {"machine"},
    "root-deleted": {"emulated"},
    "user-locked": {"copies"},
}


def lack(reason):
    (pytest.fail if os.environ.get("CORDON_TEST_STRICT") else pytest.skip)(reason)


def not_for(traits):
    return pytest.mark.not_for(*traits.split())


def only_for(traits):
    return pytest.mark.only_for(*traits.split())


def applies(item, name, who):
    traits = set(TRAITS[name])
    if who == "root" and traits & {"daemon", "emulated"}:
        traits.add("no-real-writes")
    # The caller's id has no bearing on a Pod, which takes seconds to start, so root has one test.
    if "pod" in traits and who == "root" and not item.originalname.startswith("test_a_run_gives"):
        return False
    lacking = {trait for mark in item.iter_markers("not_for") for trait in mark.args}
    needed = [set(mark.args) for mark in item.iter_markers("only_for")]
    if item.callspec.params.get("mode") == "copy":
        lacking.add("copies")  # the same as the default there
    if item.callspec.params.get("workspace_mode") == "direct":
        lacking |= {"no-real-writes", "moves-paths"}
    if item.callspec.params.get("name") == NOT_UTF8:
        lacking |= {"daemon", "emulated", "pod"}  # their settings are JSON
    if (
        item.callspec.params.get("option") == "--rw"
        or item.callspec.params.get("victim") == "guest"
    ):
        lacking.add("remote")
    if "--allow-nesting" in item.callspec.params.get("flags", ()):
        lacking |= {"engine", "pod"}
    if item.originalname == "test_disk":
        lacking |= UNMETERED.get(item.callspec.id.partition(name + "-")[2], set())
    return not lacking & traits and all(traits & either for either in needed)


def borrow(into, module_name, left_out=None, never=""):
    """Takes over the fixtures of a file in tests/e2e, and each of its tests that acts in a `box`.

    `left_out` maps traits to the tests that they rule out, named by a part of their name. A backend
    with a trait in `never` gets none of them.
    """
    members = vars(importlib.import_module(module_name))
    tests = {name: test for name, test in members.items() if name.startswith("test_")}
    ruled_out = dict.fromkeys(tests, never)
    for traits, parts in (left_out or {}).items():
        for part in parts.split():
            [name] = [name for name in tests if part in name]
            ruled_out[name] += " " + traits
    for name, value in members.items():
        if hasattr(value, "_pytestfixturefunction") or hasattr(value, "_fixture_function_marker"):
            into[name] = value
    for name, test in tests.items():
        if not {"user", "root"} & set(inspect.getfullargspec(test).args):
            assert name not in into, name
            into[name] = not_for(ruled_out[name])(test)
