"""--git-fetch and --git-push: the host does the remote work, and keeps the credentials."""

import base64
import hashlib
import json
import os
import re
import struct

import pytest
from box import PYTHON
from forge import PASSWORD, account, forge, https, ssh, sshd  # noqa: F401
from gits import choose_git, commit, newest_git  # noqa: F401
from serving import serve
from test_mcp import session

# flake8: noqa: F811

PUSH = ("--git-push", "origin:agent/*")
FETCH = ("--git-fetch", "origin")


def uses(box):
    return [(each["decision"], each.get("action")) for each in box.log(event="git")]


def test_a_fetch_and_a_push_work_with_the_network_off(box, https):
    https.commit("main", "upstream")
    script = f"git pull -q origin main; {commit('work')}; git push -q origin HEAD:agent/a/b"
    script += "; git remote get-url origin; git log --format=%s origin/agent/a/b"
    assert box.run(script, *PUSH).ok().split() == [https.url, "work", "upstream", "first"]
    assert https.git("log -1 --format=%s agent/a/b") == "work"
    assert uses(box) == [("allowed", "fetch"), ("allowed", "push")]
    assert "denied" in box.run(f"! git ls-remote {https.url}", *PUSH).err


@pytest.mark.parametrize("version", ["system", "newest"])
def test_large_transfers_with_each_git(request, box, forge, version):
    choose_git(request, box, version)
    box.write("big", os.urandom(3 << 20))
    script = "git add big; git commit -qm big; git push -q origin HEAD:agent/big"
    box.run(script + f"; {commit('more')}; git push -q origin HEAD:agent/big", *PUSH, "--rm").ok()
    forge.git("fsck --strict")
    script = "git fetch -q; git cat-file blob origin/agent/big:big | cmp - big; git push -q origin"
    box.run(script + " origin/agent/big:refs/heads/agent/big", *PUSH).ok()


def test_a_server_without_protocol_version_2(box, https):
    https.has_version_2 = False
    box.host("for n in $(seq 40); do git commit -q --allow-empty -m mine$n; done").ok()
    for subject in ("second", "third", "fourth"):
        https.commit("main", subject)
    script = "git ls-remote -q; git fetch -q --depth 1; git log --format=%s origin/main; echo -"
    script += "; git fetch -q --unshallow; git log --format=%s origin/main"
    said = box.run(script, *FETCH, "--rm").ok().split()[-6:]
    assert said == ["fourth", "-", "fourth", "third", "second", "first"]
    assert box.run("git fetch -q; git log -1 --format=%s origin/main", *FETCH).ok() == "fourth\n"


def test_refused_pushes_are_rejected_in_gits_words_and_send_nothing(box, forge):
    forge.git("branch agent/old main")
    forge.commit("agent/old", "theirs")
    refused = {
        "HEAD:main": "--git-push origin:main",
        "HEAD:agents": "--git-push origin:agents",
        "HEAD:refs/tags/agent/x": "only branches",
        "HEAD:refs/for/agent/x": "only branches",
        ":agent/old": "never allows a deletion",
        "+HEAD:agent/old": "--git-push origin:+agent/old",
        "HEAD:agent/new HEAD:main": "another ref of this push is refused",
    }
    before = forge.state()
    box.create(*PUSH)
    box.exec(commit("work")).ok()
    for refspec, reason in refused.items():
        result = box.exec(f"git push origin {refspec}")
        assert result.status == 1, result.err
        assert re.search(rf"! \[remote rejected\].*{re.escape(reason)}", result.err), result.err
    assert "does not support push options" in box.exec("git push -o x origin HEAD:agent/x").err
    assert forge.state() == before
    assert not [each for each in forge.requests if each.endswith(".git/git-receive-pack")]
    assert {decision for decision, _ in uses(box) if decision != "allowed"} == {"denied"}
    # The server itself would take every one.
    box.host(commit("work")).ok()
    for refspec in ("+HEAD:agent/old", *refused):
        box.host(f"git push -q origin {refspec}").ok()


def test_a_plus_allows_force_pushes_and_merges_count_as_fast_forwards(box, https):
    script = f"{commit('one')}; git push -q origin HEAD:agent/x; git switch -qc side HEAD~"
    script += f"; {commit('two')}; git merge -q --no-edit main; git push -q origin HEAD:agent/x"
    box.run(script, *PUSH).ok()
    box.run("git push -qf origin main~:agent/x", "--git-push", "origin:+agent/*").ok()
    assert https.git("log --format=%s agent/x") == "first"


CALLER = """
import os, sys
top, name = "/dev/shm/.cordon-git/", os.urandom(8).hex()
for end in (".request", ".reply"):
    os.mkfifo(top + name + end)
reply = os.open(top + name + ".reply", os.O_RDONLY | os.O_NONBLOCK)
with open(top + "calls", "w") as calls:
    calls.write(name)
with open(top + name + ".request", "wb") as request:
    request.write(sys.stdin.buffer.read())
os.set_blocking(reply, True)
sys.stdout.buffer.write(open(reply, "rb").read())
"""


def framed(data):
    return struct.pack("<I", len(data)) + data


def pkt(text):
    return b"%04x%s" % (len(text) + 4, text.encode())


def test_the_host_checks_for_itself_whatever_a_caller_sends(box, https):
    https.git("branch agent/old main")
    https.commit("agent/old", "theirs")
    old, base, zero = https.git("rev-parse agent/old"), https.git("rev-parse main"), "0" * 40
    start = framed(b"\1" + framed(b"origin") + framed(https.url.encode()) + bytes(4))
    forged = f"tree {zero}\nparent {old}\n\n".encode()

    def push(line, wanted="report-status"):
        return start + pkt(f"{line}\0{wanted}") + b"0000"

    calls = {
        push(f"{old} {base} refs/heads/agent/old") + framed(forged) + framed(b""): "force push",
        push(f"{zero} {base} refs/heads/agent/old"): "another value on the server",
        push(f"{zero} {base} refs/heads/agent/../main"): "only branches",
        push(f"{zero} {base} refs/heads/agent/x", "report-status push-options"): "not offered",
        start + pkt("push-cert\0report-status"): "malformed",
        framed(b"\0" + framed(b"other") + framed(b"")): "needs --git-fetch other",
        framed(b"\2\1" + framed(b"text")): "needs --git-sign",
        framed(b"\3" + framed(b"origin") + framed(b"../x") + bytes(8)): "malformed",
        b"\xff" * 8: "request",
    }
    before = https.state()
    box.create(*PUSH)
    for sent, reason in calls.items():
        assert reason in box.cordon("exec", "--", PYTHON, "-c", CALLER, input=sent).ok()
    assert https.state() == before
    assert not [each for each in https.requests if each.endswith(".git/git-receive-pack")]
    empty_pack = b"PACK\0\0\0\2\0\0\0\0"
    sent = (
        push(f"{zero} {base} refs/heads/agent/x") + empty_pack + hashlib.sha1(empty_pack).digest()
    )
    assert (
        "ok refs/heads/agent/x" in box.cordon("exec", "--", PYTHON, "-c", CALLER, input=sent).ok()
    )


def test_what_is_not_granted_names_the_flag(box, forge):
    before = forge.state()
    script = "! git push origin HEAD:agent/x"
    assert "needs --git-push origin:BRANCH" in box.run(script, *FETCH).err
    for script in (script, "! git fetch"):
        result = box.run(script)
        assert result.status == 0 and "--git-fetch origin or --git-push origin:" in result.err
    assert forge.state() == before
    box.run("true", "--git-fetch", "nowhere").refused("no remote named nowhere")
    box.run("true", "--git-push", "origin:refs/tags/*").refused("branch names")


def test_an_allowed_host_without_a_login_names_the_flag(box, https, internet):
    flags = ("--allow", https.url.split("/")[2], "--ro", internet.roots)
    result = box.run(f"! git -c http.sslCAInfo={internet.roots} fetch", *flags)
    assert "could not read Username" in result.err and "--git-fetch origin" in result.err


def test_no_credential_gets_inside_or_into_the_log(box, https):
    box.host("git config --global --unset credential.helper").ok()
    url = https.url.replace("://", f"://ada:{PASSWORD}@")
    box.host(f"git remote set-url origin {url}; git fetch -q").ok()
    script = "git push origin HEAD:agent/x; git config -l; env; grep -rs '' ~/.??* .git/config"
    result = box.run(script + "; cat /run/cordon/git*", *PUSH, env={"GIT_TRACE_CURL": "1"})
    https.refuses_posts = True
    failure = box.run("git push origin HEAD:agent/y", *PUSH)
    assert failure.status != 0 and "403" in failure.err
    explained = box.cordon("explain", *PUSH).ok()
    assert re.search(rf"push +agent/\* to origin +\({https.url}\)", explained)
    assert box.plan(*PUSH)["git"]["remotes"][0]["branches"] == ["agent/*"]
    logged = box.cordon("log").ok()
    assert f"allowed push origin at {https.url}, refs/heads/agent/x" in logged
    seen = result.ok() + result.err + failure.err + explained + logged + json.dumps(box.plan(*PUSH))
    assert PASSWORD not in seen


def test_a_wrong_login_fails_in_the_hosts_words(box, forge):
    box.host(": > ~/.git-credentials; rm -f ~/.ssh/work").ok()
    for command in ("fetch", "push origin HEAD:agent/x"):
        result = box.run(f"git {command}", *PUSH)
        assert result.status != 0 and re.search("Permission denied|read Username", result.err)
    assert [decision for decision, _ in uses(box)].count("failed") == 2


def test_the_users_own_ssh_command_jump_host_and_url_rules_apply(box, ssh):
    settings = box.read(box.home / ".ssh/config")
    box.write(box.home / ".ssh/other", settings + settings.replace("forge", "far\nProxyJump forge"))
    box.write(box.home / "work.inc", "[core]\nsshCommand = ssh -F ~/.ssh/other\n")
    box.host("git config --global includeIf.gitdir:~/project/.path work.inc").ok()
    box.host(f"git config --global url.ssh://far{box.outside}/.insteadOf https://git.test/").ok()
    box.host("git remote set-url origin https://git.test/up.git").ok()
    box.run("git push -q origin HEAD:agent/x; test ! -e ~/.ssh", *PUSH).ok()
    assert ssh.git("log --format=%s agent/x") == "first"


def test_the_sandbox_cannot_choose_the_url(box, ssh):
    other = box.outside / "other.git"
    box.host(f"git init -q --bare {other}").ok()
    move = f"git remote set-url origin forge:{other}; git push -q origin HEAD:agent/x"
    assert "another URL in the sandbox" in box.run(move, *PUSH, "--rm").err
    direct = (*PUSH, "--mode", "direct")
    for _ in range(2):
        box.run("git fetch -q", *direct).ok()
    assert "another URL in the sandbox" in box.run(move, *direct).err
    for flags in (direct, PUSH):
        result = box.run("git push -q origin HEAD:agent/x", *flags)
        result.refused(other, "an earlier sandbox could write")
    assert box.host("git for-each-ref", cwd=other).ok() == ""
    box.host(result.err.split("confirm it with: ")[1]).ok()
    box.run("git push -q origin HEAD:agent/x", *direct).ok()
    assert "agent/x" in box.host("git for-each-ref", cwd=other).ok()


def test_a_first_run_in_direct_mode_records_the_remote(box, https):
    for _ in range(2):
        box.run("git fetch -q", *FETCH, "--mode", "direct").ok()


def test_a_remote_that_was_rewritten_through_a_grant_of_one_file_is_not_used(box, https):
    config = box.project / ".git/config"
    box.run("git fetch -q", "--rm", *FETCH).ok()
    rewrite = f"sed 's/git.test/other.test/' {config} > /tmp/new; cat /tmp/new > {config}"
    box.run(rewrite, "--rm", "--rw", config).ok()
    assert "other.test" in config.read_text()
    box.run("git fetch -q", "--rm", *FETCH).refused("cordon.trust")


def test_a_projects_policy_needs_trust_to_push(box, https):
    box.write("cordon.toml", '[git]\npush = ["origin:agent/*"]\n')
    assert box.run("git push -q origin HEAD:agent/x").status != 0
    assert https.git("branch --list 'agent/*'") == ""
    box.cordon("trust", "--yes").ok()
    box.run("git push -q origin HEAD:agent/x").ok()


def test_the_host_runs_no_program_that_the_project_names(box, forge):
    mark = box.outside / "ran"
    planted = f"#!/bin/sh\necho $0 >> {mark}; exit 1\n"
    for name in ("bin/ssh", "bin/git", "bin/git-credential-store", "bin/planted"):
        box.write(name, planted, 0o755)
    program = box.project / "bin/planted"
    settings = f"[core]\nsshCommand = {program}\n[credential]\nhelper =\nhelper = {program}\n"
    box.write("shared.inc", settings)
    box.host("git config --global include.path ~/project/shared.inc").ok()
    box.write(".git/config", box.read(".git/config") + settings)
    path = f"{box.project}/bin:{box.env['PATH']}"
    box.run("PATH=/usr/bin git push -q origin HEAD:agent/x", *PUSH, env={"PATH": path}).ok()
    box.host(f"git remote add near {forge.path}; git remote add odd ext::{program}").ok()
    for name in ("near", "odd"):
        assert box.run(f"git fetch {name}", "--git-fetch", name).status != 0
    assert not mark.exists()
    assert box.host("git fetch").status != 0 and mark.exists()


def test_through_mcp_and_serve(box, https):
    with session(box, *PUSH) as client:
        client.run("git push -q origin HEAD:agent/mcp")
        assert "[remote rejected]" in client.run("git push origin HEAD:other")
    with serve(box, *PUSH) as server:
        server.run(server.create(), f"cd {box.project}; git push -q origin HEAD:agent/serve")
    assert https.git("branch --format='%(refname:short)'").split() == [
        "agent/mcp",
        "agent/serve",
        "main",
    ]


def test_other_repositories_inside_keep_their_own_origin(box, https):
    script = "git worktree add -q ~/tree; git -C ~/tree push -q origin HEAD:agent/tree"
    script += "; git clone -q . ~/clone; git -C ~/clone push -q origin HEAD:agent/clone"
    box.run(script, *PUSH).ok()
    assert https.git("branch --list 'agent/*'") == "agent/tree"


def test_lfs_objects_travel_with_an_allowed_push_only(box, https):
    box.host("git lfs install; git lfs track '*.bin'; git add .; git commit -qm lfs").ok()
    box.write("a.bin", content := os.urandom(300_000))
    box.create(*PUSH)
    result = box.exec("git add a.bin; git commit -qm a; git push origin HEAD:main")
    assert "[remote rejected]" in result.err and not https.lfs
    box.exec("git push -q origin HEAD~:refs/heads/agent/before").ok()
    assert not https.lfs
    box.exec("git push -q origin HEAD:agent/x").ok()
    assert list(https.lfs.values()) == [content]
    script = "mv a.bin ~; rm -r .git/lfs/objects; git checkout -q a.bin; cmp a.bin ~/a.bin"
    box.exec(script).ok()
    https.lfs.clear()
    box.exec("git lfs push --all origin main").ok()
    assert list(https.lfs.values()) == [content]
    box.cordon("stop").ok()
    assert not list(box.state.glob("scratch/*"))


def test_lfs_over_ssh(box, https, account):
    login = base64.b64encode(f"ada:{PASSWORD}".encode()).decode()
    answer = {"href": f"{https.url}/info/lfs", "header": {"Authorization": f"Basic {login}"}}
    program = f"#!/bin/sh\necho '{json.dumps(answer)}'\n"
    box.write(box.outside / "git-lfs-authenticate", program, 0o755)
    box.host("rm ~/.git-credentials; git lfs install; git lfs track '*.bin'").ok()
    box.write("a.bin", content := os.urandom(9000))
    with sshd(box):
        box.host(f"git remote set-url origin forge:{https.path}").ok()
        script = "git add .; git commit -qm a; git push -q origin HEAD:agent/x"
        script += "; mv a.bin ~; rm -r .git/lfs/objects; git checkout -q a.bin; cmp a.bin ~/a.bin"
        box.run(script, *PUSH).ok()
    assert list(https.lfs.values()) == [content]


def test_shallow_partial_and_sha256_repositories(box, ssh):
    script = "git init -q -b main --object-format=sha256 ~/new; cd ~/new; " + commit("one")
    script += f"; {commit('two')}; git clone -q --bare . ~/new.git; cd ~"
    script += "; git -C new.git config uploadpack.allowFilter true"
    box.host(script + "; git clone -qn --depth 1 --filter=blob:none forge:new.git part").ok()
    script = "git reset -q --hard; cat one; git push -q origin HEAD:agent/x"
    script += f"; {commit('three')}; git push -q origin HEAD:agent/x"
    assert box.run(script, *PUSH, cwd=box.home / "part").ok() == "one\n"
    assert box.host("git -C ~/new.git log -1 --format=%s agent/x").ok() == "three\n"


def test_parallel_and_abandoned_calls_leave_the_sandbox_working(box, https):
    script = "for n in 1 2 3 4 5 6; do git push -q origin HEAD:agent/$n & done; wait"
    script += "; cd $(git config cordon.calls); n=0123456789abcdef; mkfifo $n.request $n.reply"
    box.run(script + "; exec 3<> $n.reply; printf $n > calls; sleep 0.1", *PUSH).ok()
    assert len(https.git("branch --list 'agent/*'").split()) == 6
