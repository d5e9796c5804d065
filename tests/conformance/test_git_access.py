"""Git's settings, remote work and signatures."""

import os

from forge import PASSWORD, https  # noqa: F401
from gits import commit
from test_git_settings import add_settings
from test_git_signing import gpg_key  # noqa: F401

# flake8: noqa: F811


def test_git_has_the_users_settings_and_hooks(box):
    box.init_git()
    box.write(box.home / "hooks/commit-msg", "#!/bin/sh\necho hooked >> $1\n", 0o755)
    box.write(box.home / "topic.inc", "[user]\nemail = topic@example.test\n")
    box.write(box.home / ".config/git/ignore", "*.swp\n")
    add_settings(
        box, "[core]\nhooksPath = ~/hooks\n[github]\ntoken = decoy\n[alias]\nst = status\n"
    )
    add_settings(box, '[includeIf "onbranch:topic"]\npath = topic.inc\n')
    script = f"git switch -qc topic; {commit('work')}; git log -1 --format='%ae %s'; touch x.swp"
    script += "; git st -s; git config --global a.b c; git config a.b; ! git config github.token"
    assert box.run(script).ok() == "topic@example.test work hooked\nc\n"


def test_git_fetches_pushes_and_signs_through_the_host(box, https, gpg_key):
    box.host("git lfs install; git lfs track '*.bin'").ok()
    box.write("a.bin", content := os.urandom(300_000))
    box.write("large", os.urandom(1 << 20))
    https.commit("main", "upstream")
    script = (
        "git pull -q origin main; git add .; git commit -S -qm work; ! git push origin HEAD:main"
    )
    script += "; git push -q origin HEAD:agent/x; git config -l"
    result = box.run(script, "--git-push", "origin:agent/*", "--git-sign")
    assert PASSWORD not in result.ok() and "[remote rejected]" in result.err
    assert https.git("log --format=%s agent/x").split() == ["work", "upstream", "first"]
    assert https.git("log -1 --format=%s main") == "upstream"
    assert list(https.lfs.values()) == [content]
    https.git("verify-commit agent/x")
