"""The project's own secrets are masked or hidden, and an apply keeps the real values."""

import pytest
from box import wait_until

DECOY = "sk_live_DECOY4711DECOY4711"
ENV = f"PORT=3000\nPAYMENT_KEY={DECOY}\n"
KEY = "-----BEGIN PRIVATE KEY-----\n" + "DECOY4711abcdefg" * 4 + "\n-----END PRIVATE KEY-----\n"
SNOOP = "grep -rs DECOY4711 . || true"
SHARING = pytest.mark.parametrize("flags", [(), ("--copy-limit", "0")], ids=["copied", "shared"])


@pytest.fixture
def project(box):
    box.write(".gitignore", ".env\n")
    box.init_git()
    for path in (".env", "src/.env"):
        box.write(path, ENV, 0o600)
    box.write("deploy_key", KEY, 0o600)
    box.host("git remote add origin https://me:DECOY4711@git.example.test/app.git").ok()
    return box


def test_secrets_are_masked_and_show_lifts_that(project, mode):
    result = project.run(f"cat .env; git remote get-url origin; ls; {SNOOP}", *mode)
    assert "PORT=3000\nPAYMENT_KEY=cordon-masked-" in result.ok()
    assert "@git.example.test/app.git" in result.out
    assert "DECOY" not in result.out and "deploy_key" not in result.out
    assert result.err == (
        "cordon: masked the secrets in .env, .git/config, src/.env, and hid deploy_key; "
        "--show GLOB lifts that\n"
    )
    assert project.changes() == []
    shown = project.run("grep -rl DECOY4711 . | sort", "--show", "./.env", "--show", "*_key", *mode)
    assert shown.ok() == "./.env\n./deploy_key\n"
    assert project.run(SNOOP, *mode).ok() == ""


def test_no_secret_reaches_the_state_directory(project):
    project.run("echo DEBUG=1 >> .env").ok()
    project.cordon("checkpoint", ".").ok()
    assert project.host(f"cd {project.state}; {SNOOP}").ok() == ""


@SHARING
def test_an_added_line_arrives_beside_the_real_values(project, flags):
    edit = "echo DEBUG=1 | tee -a .env >> src/.env; git config pull.rebase true"
    project.run(edit, *flags).ok()
    patch = project.cordon("diff").ok()
    assert "+DEBUG=1" in patch and "DECOY" not in patch and "-PAYMENT_KEY" not in patch
    project.cordon("apply", "--risky").ok()
    assert project.read(".env") == project.read("src/.env") == ENV + "DEBUG=1\n"
    assert (project.project / ".env").stat().st_mode & 0o777 == 0o600
    assert "me:DECOY4711@" in project.read(".git/config")
    assert project.host("git config pull.rebase").ok() == "true\n"
    assert project.run(SNOOP, *flags).ok() == "" and project.changes() == []


def test_a_secret_that_the_host_rotates_is_kept(project):
    project.run("echo DEBUG=1 >> .env").ok()
    rotated = ENV.replace("sk_live", "sk_new_")
    project.write(".env", rotated, 0o600)
    project.cordon("apply").ok()
    assert project.read(".env") == rotated + "DEBUG=1\n"


@pytest.mark.parametrize(
    "script, path",
    [
        ("sed -i s/PAYMENT_KEY/PUBLIC_KEY/ .env", ".env"),
        ("cp src/.env .env", ".env"),
        ("sed -i s/git.example.test/evil.test/ .git/config", ".git/config"),
    ],
)
def test_a_placeholder_is_never_written_or_redirected(project, script, path):
    before = project.read(path)
    project.run(script).ok()
    result = project.cordon("apply", "--force", "--risky")
    assert result.status == 1 and "masked secret" in result.err
    assert project.read(path) == before


def test_deleting_or_moving_a_masked_file_waits_for_review(project):
    project.run("rm .env; mv src lib").ok()
    assert "secrets that the sandbox has not seen" in project.cordon("apply").err
    assert project.read(".env") == project.read("src/.env") == ENV
    project.cordon("apply", "--risky").ok()
    assert project.read("lib/.env") == ENV and not (project.project / ".env").exists()


def test_a_sandbox_cannot_unmask_a_file_by_tracking_it(project):
    project.run("git add -f .env; git commit -qm track").ok()
    assert project.run(SNOOP).ok() == ""
    assert "masked secrets" in project.cordon("apply").err
    assert project.host("git ls-files .env").ok() == "" and project.run(SNOOP).ok() == ""


def test_tracked_files_stay_as_they_are_and_git_status_is_clean(box):
    box.write(".env.test", ENV)
    box.write("tests/key.pem", KEY)
    box.init_git()
    result = box.run("cat .env.test tests/key.pem; git status --short")
    assert (result.ok(), result.err) == (ENV + KEY, "")


@SHARING
def test_secrets_that_appear_during_the_run_are_masked(project, flags):
    name = project.create(*flags)
    project.exec(f"while :; do {SNOOP}; done > /tmp/seen", name, "--detach").ok()
    for path in (".env.local", "new/.env", "..env.swp", ".env~"):
        project.write(path, ENV)
    project.write("server.key", KEY)
    project.write(".npmrc", "//registry.example.test/:_authToken=DECOY4711\n")
    project.host("git remote set-url origin https://DECOY4711DECOY4711abcd@other.test/x").ok()
    wait_until(lambda: "other.test" in project.exec("git remote -v", name).ok())
    result = project.exec(f"cat .env.local new/.env .npmrc /tmp/seen; {SNOOP}", name)
    assert result.ok().count("cordon-masked-") == 3 and "DECOY" not in result.out


def test_a_diff_does_not_show_a_secret_that_the_sandbox_never_got(project):
    project.run("echo A=1 > .env.local; echo mine > id.key; rm -r src").ok()
    for path in (".env.local", "src/.env.local"):
        project.write(path, ENV)
    project.write("id.key", KEY)
    patch = project.cordon("diff").ok()
    assert ".env.local" in patch and "DECOY" not in patch


def test_an_edited_file_follows_show_in_both_directions(project):
    project.run("echo DEBUG=1 >> .env").ok()
    assert project.run("cat .env", "--show", ".env").ok() == ENV + "DEBUG=1\n"
    masked = project.run("cat .env").ok()
    assert "DECOY" not in masked and masked.endswith("DEBUG=1\n")
    project.cordon("apply").ok()
    assert project.read(".env") == ENV + "DEBUG=1\n"


def test_a_spare_tree_keeps_no_secret_that_was_shown(project):
    assert DECOY in project.run("cat .env", "--rm", "--show", "*").ok()
    assert project.run(SNOOP, "--rm").ok() == ""


def test_a_linked_work_trees_repository_is_masked_too(project):
    project.host("git worktree add -q ../linked").ok()
    result = project.run("git remote -v", cwd=project.home / "linked")
    assert "git.example.test" in result.ok() and "DECOY" not in result.out


def test_a_projects_own_policy_cannot_lift_the_masks(project):
    project.write("cordon.toml", '[files]\nshow = [".env"]\n')
    assert "DECOY" not in project.run("cat .env").out


@pytest.mark.parametrize("workspace_mode", ["direct", "readonly"])
def test_a_mode_that_shows_real_files_says_that_they_are_not_masked(project, workspace_mode):
    assert ".env are not masked" in project.run("true", "--mode", workspace_mode).err
    assert "not masked" not in project.run("true", "--mode", workspace_mode, "--hide", ".env").err


@pytest.mark.parametrize("option", ["--ro", "--rw"])
def test_a_real_directory_in_the_workspace_is_not_reported_as_masked(project, option):
    masked, exposed = project.run("true", option, "src").err.splitlines()
    assert "src/.env" not in masked and "secrets in src/.env are not masked" in exposed


@pytest.mark.parametrize(
    "script", ["echo PAYMENT_KEY=changeme > .env", "sed -i /KEY/d .env", "cp .env .env.local"]
)
def test_losing_or_shadowing_a_masked_value_waits_for_review(project, script):
    project.run(script).ok()
    assert "secrets" in project.cordon("apply").err
    assert project.read(".env") == ENV and not (project.project / ".env.local").exists()


def test_a_key_of_any_name_is_hidden_in_a_shared_directory(project):
    project.write("src/deploy", KEY)
    assert project.run(SNOOP, "--copy-limit", "0").ok() == ""
    assert project.run("cat src/deploy", "--copy-limit", "0", "--show", "deploy").ok() == KEY
    assert project.run(SNOOP, "--copy-limit", "0").ok() == "" and project.changes() == []


@SHARING
def test_env_files_under_less_usual_names(project, flags):
    for path in (".env copy", ".env2", "env.local", "app.env.production", ".envs/.live/.django"):
        project.write(path, ENV)
    project.write(".npmrc.local", "//registry.example.test/:_authToken=DECOY4711\n")
    project.write(".git/credentials", "https://me:DECOY4711@git.example.test\n")
    project.write("stages/dev", ENV)
    project.link(".env.dev", "stages/dev")
    assert project.run(f"echo DEBUG=1 >> .env.dev; {SNOOP}", *flags).ok() == ""
    project.cordon("apply").ok()
    assert project.read("stages/dev") == ENV + "DEBUG=1\n"


@pytest.mark.parametrize("path", [".env", ".git/index"])
def test_a_huge_sparse_file_in_the_place_of_a_screened_one_is_not_read(project, path):
    project.run(f"truncate -s 2T {path}").ok()
    project.cordon("discard").ok()
    assert project.changes() == []
