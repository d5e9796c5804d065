"""Nothing that a workload or a cloned project writes changes what a later start grants or hides."""

import os

import pytest
from box import PYTHON, tree_of, wait_until

pytestmark = pytest.mark.uid_matters


@pytest.fixture
def data(box):
    box.write(box.root / "data/v1/f", "one\n")
    box.write(box.root / "data/v2/f", "two\n")
    return box.root / "data"


@pytest.mark.parametrize("option", ["--ro", "--rw", "--env-file", "--policy", "--workspace"])
@pytest.mark.parametrize("is_still_writable", [True, False])
def test_a_link_planted_under_rw_redirects_no_grant(box, data, option, is_still_writable):
    target = box.outside if option in ("--ro", "--rw", "--workspace") else box.outside / "empty"
    box.write(box.outside / "empty", "")
    box.run("true", "--rm", option, box.link(box.root / "own", target)).ok()
    box.run(f"ln -s {target} {data}/planted", "--rw", data).ok()
    flags = ("--rw", data) if is_still_writable else ()
    box.run("true", "--rm", *flags, option, data / "planted").refused("planted", "leads out of")


def test_a_link_under_rw_is_untrusted_at_the_first_start_too(box, data):
    box.link(data / "planted", box.outside)
    box.run("true", "--rw", data, "--ro", data / "planted").refused("leads out of", data)


def test_a_link_that_a_grant_leads_through_is_pinned(box, data):
    link = box.link(data / "in/current", "../v1")
    change = f"ln -sfn ../v2 {link} || mv {data}/in {data}/out || echo pinned"
    assert box.run(change, "--rw", data, "--ro", link).ok() == "pinned\n"
    assert os.readlink(link) == "../v1"
    assert box.run(change, "--rw", data).ok() == "" and os.readlink(link) == "../v2"


@pytest.mark.parametrize("option", ["--rw", "--report"])
def test_a_projects_link_turns_no_write_into_another_part_of_it(box, option):
    box.init_git()
    box.link("build", ".git/hooks")
    before = tree_of(box.project)
    path = "build" if option == "--rw" else "build/report"
    box.run("echo x > build/pre-commit", option, path).refused("build", ".git/hooks")
    assert tree_of(box.project) == before


def test_a_link_in_another_clone_leads_no_grant_out_of_it(box):
    library = box.directory(box.home / "library")
    box.link(library / "include", box.outside)
    box.run("true", "--ro", library / "include").ok()
    box.host("git init -q", cwd=library).ok()
    box.run("true", "--ro", library / "include").refused("git work tree", box.outside)


def test_a_projects_link_passes_no_hidden_file_in_as_variables(box):
    box.write(".env", "KEY=made-up\n")
    box.link("app.env", ".env")
    assert box.run("echo $KEY", "--env-file", "app.env").ok() == "made-up\n"
    box.run("echo $KEY", "--env-file", "app.env", "--hide", ".env").refused("app.env", "hidden")
    assert box.run("echo $KEY", "--env-file", ".env", "--hide", ".env").ok() == "made-up\n"


CONFIGURING = {
    "env-file": ("--env-file", "ci/file"),
    "policy": ("--policy", "ci/file"),
    "secret-command": ("--secret", "K@a.test", "--secret-from", "K=cmd:sh 'ci/file'; echo made-up"),
    "notify": ("--notify", "sh {project}/ci/file"),
    "backend-option": ("--backend-option", "kernel={project}/ci/file"),
}


@pytest.mark.parametrize("kind", CONFIGURING)
def test_a_file_that_configures_a_run_is_guarded_however_it_was_named(box, kind):
    flags = [word.format(project=box.project) for word in CONFIGURING[kind]]
    box.write("ci/file", "")
    change = "echo '#' >> ci/file || mv ci moved || echo guarded"
    assert box.run(change, *flags, "--mode", "direct").ok() == "guarded\n"
    assert box.run(change, *flags).ok() == ""
    result = box.cordon("apply")
    assert result.status == 1 and "policy" in result.err and box.read("ci/file") == ""


def test_the_projects_policy_is_guarded_in_a_run_that_does_not_read_it(box):
    box.write("cordon.toml", '[files]\nhide = ["a.txt"]\n')
    flags = ("--policy", box.write(box.outside / "other.toml", ""), "--mode", "direct")
    assert box.run("rm cordon.toml", *flags).status == 1 and box.read("cordon.toml")


def test_the_users_settings_are_guarded_under_rw(box):
    config = box.directory(box.home / ".config")
    settings = config / "cordon"
    box.run("true", "--rw", config).refused(settings, "later runs")
    box.directory(settings)
    script = f"touch {config}/other; touch {settings}/policy.toml || mv {settings} {config}/x"
    assert box.run(script, "--rw", config).status == 1
    assert sorted(os.listdir(config)) == ["cordon", "other"] and not os.listdir(settings)
    box.run("true", "--rw", settings).refused("settings")


def test_settings_that_are_linked_into_the_project_are_guarded(box):
    box.link(box.home / ".config/cordon/profiles/mine.toml", box.write("dot/mine.toml", ""))
    box.run("echo '#' > dot/mine.toml").ok()
    assert box.cordon("apply").status == 1 and box.read("dot/mine.toml") == ""


def test_a_link_on_the_way_to_a_hidden_file_cannot_be_removed(box):
    box.write("real/key", "made-up\n")
    box.link("keys", "real")
    box.link("alias", box.write("other", "made-up\n").name)
    flags = ("--hide", "keys/key", "--hide", "alias", "--mode", "direct")
    for _ in range(2):
        assert box.run("cat real/key other; rm keys alias || :", *flags).ok() == ""
    box.run("rm keys", *flags[:4]).ok()
    assert box.cordon("apply").status == 1 and (box.project / "keys").is_symlink()


@pytest.mark.parametrize("guard", [("--hide", "src/b.txt"), ("--ro", "src"), ("--hide", "a.txt")])
def test_nesting_is_refused_where_it_could_move_a_guarded_path(user, guard):
    flags = ("--allow-nesting", *guard)
    user.run("true", *flags, "--mode", "direct").refused("--allow-nesting", guard[1])
    user.run("true", *flags).ok()
    user.run("true", "--allow-nesting", "--mode", "direct").ok()


@pytest.mark.parametrize("backend", ["chroot", "landlock"])
def test_no_host_process_is_rescheduled(box, backend):
    def state(pid):
        calls = f"ps -o ni=,cls= -p {pid}; taskset -p {pid}; ionice -p {pid}"
        return box.host(f"{calls}; cat /proc/{pid}/oom_score_adj").ok().splitlines()

    def change(pid):
        calls = [f"renice -n 5 -p {pid}", f"renice -n 5 -g {pid}", f"taskset -p 1 {pid}"]
        calls += [f"chrt -b -p 0 {pid}", f"ionice -c 3 -p {pid}"]
        return " || :; ".join([*calls, f"(echo 500 > /proc/{pid}/oom_score_adj)", ":"])

    with box.start(["cat"]) as decoy:
        before = state(decoy.pid)
        box.run(change(decoy.pid), "--backend", backend).ok()
        assert state(decoy.pid) == before
        box.host(change(decoy.pid)).ok()
        assert len(set(state(decoy.pid)) - set(before)) >= 3
    assert box.run("nice -n 3 taskset 1 nice", "--backend", backend).ok() == f"{os.nice(0) + 3}\n"


def test_landlock_reads_attributes_only_of_the_files_that_it_shows(box):
    for path in (box.outside / "decoy", box.project / "a.txt"):
        os.setxattr(path, "user.note", b"made-up")
    code = "import os, sys; p = sys.argv[1]; print(os.listxattr(p), flush=True);"
    code += "print(os.getxattr(p, 'user.note'))"
    flags = ("run", "--backend", "landlock", "--mode", "readonly", "--", PYTHON, "-c", code)
    assert box.cordon(*flags, "a.txt").ok() == "['user.note']\nb'made-up'\n"
    result = box.cordon(*flags, box.outside / "decoy")
    assert result.out == "[]\n" and "No data available" in result.err


def test_a_link_planted_in_a_toolchain_shows_nothing_more(box):
    tools = box.write(box.home / "tools/bin/tool", "", 0o755).parents[1]
    env = {"PATH": f"{tools}/bin:{box.env['PATH']}"}
    snoop = f"cat {box.outside}/decoy || :"
    box.link(tools / "lib", box.outside)
    assert box.run(snoop, env=env).ok() == "decoy\n"
    box.run(f"ln -sfn {box.outside} {tools}/lib", "--rw", tools).ok()
    assert box.run(snoop, env=env).ok() == ""


def test_a_toolchains_link_from_before_the_grant_still_works(box):
    program = box.write(box.home / "tools/t/bin/tool", "#!/bin/sh\necho ran\n", 0o755)
    directory = box.link(box.home / ".local/bin/tool", program).parent
    env = {"PATH": f"{directory}:{box.env['PATH']}"}
    wait_until(lambda: box.write("clock", "").stat().st_ctime_ns > directory.stat().st_ctime_ns)
    for flags in (("--rw", directory), ()):
        assert box.run("tool", *flags, env=env).ok() == "ran\n"
    box.run(f"ln -sfn {program} {directory}/tool", "--rw", directory).ok()
    result = box.run("tool", env=env)
    assert result.status == 127 and f"the link {directory}/tool is not followed" in result.err


@pytest.mark.parametrize("change", ["mkdir .git", "rm -rf ../.git"])
def test_a_run_in_a_part_of_the_project_keeps_what_the_projects_policy_hides(box, change):
    box.write("cordon.toml", '[files]\nhide = [".env", "src/key"]\n[process]\nenv = ["A=1"]\n')
    box.init_git()
    box.cordon("trust").ok()
    for name in (".env", "key"):
        box.write(f"src/{name}", "made-up\n")
    options = {"cwd": box.project / "src"}
    assert box.run(f"echo $A; {change}", "--mode", "direct", **options).ok() == "1\n"
    assert box.run("echo $A; cat .env key b.txt || :", **options).ok() == "\ntwo\n"


@pytest.mark.parametrize(
    "command",
    [
        "$PWD/ci/token",
        '"${HOME}"/project/ci/token',
        "cd ci && ./token",
        "token",
        "sh -c 'ci/token x'",
        "$(pwd)/ci/token",
        "${UNSET:-.}/ci/to\\ken",
    ],
)
def test_a_secrets_script_is_guarded_however_the_command_spells_it(box, command):
    script = box.write("ci/token", "#!/bin/sh\necho made-up-value\n", 0o755)
    flags = ("--secret", "K@a.test", "--secret-from", f"K=cmd:{command}", "--mode", "direct")
    env = {"PATH": f"{box.env['PATH']}:{script.parent}"}
    assert box.run("echo '#' >> ci/token || echo guarded", *flags, env=env).ok() == "guarded\n"


def test_the_policy_files_of_other_runs_are_guarded(box):
    box.write("strict.toml", "")
    box.run("true", "--rm", "--policy", "strict.toml").ok()
    box.run("echo '#' >> strict.toml").ok()
    assert box.cordon("apply").status == 1 and box.read("strict.toml") == ""
    other = box.write(box.outside / "cordon.toml", "# kept\n")
    assert box.run(f": > {other}", "--rw", box.outside).status != 0
    assert other.read_text() == "# kept\n"


def test_a_projects_link_hides_no_directory_of_the_hosts(box):
    box.link(".env", "/usr")
    assert box.run("test ! -e .env; ls -d /usr/bin", "--hide", ".env").ok() == "/usr/bin\n"


def test_an_outer_policy_hides_by_its_trusted_patterns_and_gives_way_to_the_workspace(box):
    key = box.write("src/key", "made-up\n")
    box.write("cordon.toml", f'[files]\nhide = ["{key}", "trees/*"]\n')
    box.cordon("trust").ok()
    for inner in ("src", "trees/one"):
        box.directory(f"{inner}/.git")
        assert box.run(f"cat {key} || echo ran", cwd=box.project / inner).ok() == "ran\n"


def test_a_variables_file_of_an_earlier_run_is_risky_but_no_obstacle(user):
    user.write(".env", "A=1\n")
    user.run("true", "--rm", "--env-file", ".env").ok()
    user.run("echo HOST_KEY >> .env").ok()
    assert user.cordon("apply").status == 1
    user.run("rm .env", "--rm", "--mode", "direct", "--allow-nesting").ok()
