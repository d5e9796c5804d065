"""init, why and learn."""

import tomllib

import pytest


def test_init_fits_the_project_and_works_at_once(box):
    for name in (
        "pyproject.toml",
        "crates/one/Cargo.toml",
        "node_modules/x/go.mod",
        ".env.example",
    ):
        box.write(name, "")
    secrets = (".env", "deploy/.env.production", '.env.a"\n[network]\nmode="public')
    for name in secrets:
        box.write(name, "KEY=decoy\n")
    box.cordon("init").ok()
    policy = tomllib.loads(box.read("cordon.toml"))
    assert policy["network"] == {"allow": ["@pypi", "@crates"], "secret": []}
    assert "# for Cargo.toml" in box.read("cordon.toml")
    result = box.run("test -e .env.example; ! grep -r decoy .")
    assert (result.status, result.err) == (0, "")
    assert box.json("why", "pypi.org")["allowed"]
    box.cordon("init").refused("exists already", "--force")
    box.cordon("init", "--force").ok()


@pytest.mark.parametrize(
    "subject, access, rule, line",
    [
        ("a.txt", "staged", None, None),
        ("./not-there-yet", "staged", None, None),
        ("src/b.txt", "hidden", "--hide 'b.*'", 2),
        ("link", "hidden", "--hide 'b.*'", 2),
        ("../../outside/decoy", "read", "--ro", 3),
        ("~/.gitconfig", "private", None, None),
        ("~/key", "absent", None, None),
        ("/etc/passwd", "read", None, None),
        ("/srv", "absent", None, None),
        ("API.test", "allowed", "--allow '*.test'", 5),
        ("https://pypi.org/simple/", "allowed", "--allow @pypi", 5),
        ("api.test:22", "denied", None, None),
        ("evil.test", "denied", "--deny evil.test", 6),
        ("DELETE api.test/a", "denied", "--deny 'DELETE api.test'", 6),
        ("localhost:5432", "allowed", "--host-port 5432", 7),
        ("[::1]:5432", "allowed", "--host-port 5432", 7),
        ("inner.test", "denied", "--deny 10.0.0.0/8", 6),
        ("new/file.c", "staged", None, None),
        ("169.254.169.254", "denied", None, None),
    ],
)
def test_why_names_the_deciding_rule(user, subject, access, rule, line):
    user.write(user.home / "key", "decoy\n")
    user.link("link", "src/b.txt")
    user.write(
        "policy.toml",
        f'[files]\nhide = ["*.pem", "b.*"]\nro = ["{user.outside}"]\n[network]\n'
        'allow = ["*.test", "@pypi"]\ndeny = ["evil.test", "DELETE api.test", "10.0.0.0/8"]\n'
        'host-port = [5432]\nadd-host = ["inner.test=10.0.0.1"]\n',
    )
    answer = user.json("why", "--policy", "policy.toml", subject)
    assert (answer["access"], answer["origin"]) == (access, line and f"policy.toml:{line}")
    assert answer["rule"].startswith(rule) if rule else answer["rule"] is None
    assert (rule or "the default") in user.cordon("why", "--policy", "policy.toml", subject).ok()


def test_whys_remedy_works(box):
    decoy = box.outside / "decoy"
    assert box.run(f"cat {decoy}", *box.json("why", decoy)["remedy"].split()).ok() == "decoy\n"
    assert box.json("why", "a.test:22")["remedy"] == "--allow a.test:22"
    assert box.json("why", "--ask", "a.test")["access"] == "asked"
    box.cordon("why").refused("name a path or a host")
    box.cordon("why", "no such thing").refused("neither a path")


def test_learn_proposes_a_policy_under_which_the_command_works(online, internet):
    data = online.write(online.home / "data/input", "input\n")
    results = online.directory(online.outside / "results")
    key = online.write(online.home / ".ssh/id_decoy", "decoy\n")
    script = f"""
        cat {data}; cat {key}; rm a.txt; echo done > {results}/new
        curl -fsS --noproxy '*' http://api.test:8080/; curl -fsS https://other.test/"""
    learned = online.cordon("learn", "sh", "-c", script)
    assert tomllib.loads(learned.ok()) == {
        "files": {"ro": ["~/data/input"], "rw": [str(results)]},
        "network": {"allow": ["api.test:8080", "other.test:443"]},
    }
    assert '# "~/.ssh/id_decoy"' in learned.out
    assert (internet.requests, internet.lookups, online.sandboxes()) == ([], [], [])
    assert online.read("a.txt") == "one\n" and not (results / "new").exists()

    online.write("learned.toml", learned.out)
    assert (
        online.cordon("run", "--policy", "learned.toml", "sh", "-c", script).ok()
        == "input\nhello\nhello\n"
    )
    assert (results / "new").exists()


def test_learn_drops_what_was_not_used(online):
    read, unused = online.directory(online.outside / "read"), online.directory(
        online.outside / "unused"
    )
    flags = (
        f"--rw {read} --ro {unused} --allow *.test --allow unused.example --hide a.txt --disk 1G"
    )
    flags += " --secret USED@api.test --secret UNUSED@api.test --allow"
    script = f'ls {read}; echo output; curl -sS -H "Authorization: $USED" https://api.test/'
    keys = {"USED": "made-up-one", "UNUSED": "made-up-two"}
    learned = online.cordon(
        "learn", *flags.split(), "GET x.example/a", "sh", "-c", script, env=keys
    )
    assert tomllib.loads(learned.ok()) == {
        "files": {"ro": [str(read)], "hide": ["a.txt"]},
        "network": {"allow": ["api.test:443"], "secret": ["USED@api.test"]},
        "limits": {"disk": "1G"},
    }
    assert "output\nhello\n" in learned.err


def test_a_name_that_the_command_chose_cannot_write_the_policy(user):
    name = 'x",\n]\n[network]\nmode = "public\x1b'
    user.write(user.outside / name, "")
    learned = user.cordon("learn", "cat", user.outside / name).ok()
    assert tomllib.loads(learned) == {"files": {"ro": [str(user.outside / name)]}}
    assert user.cordon("learn", "no-such-program").status == 127


def test_learn_leaves_dangerous_grants_to_a_person(online):
    online.directory(online.home / "bin")
    online.write(online.home / "other/.git/hooks/old", "")
    script = "touch ~/bin/ls ~/other/.git/hooks/new /var/spool/new; ls /var/lib; curl -s 10.9.8.7"
    learned = online.cordon("learn", "sh", "-c", script).ok()
    assert tomllib.loads(learned) == {"files": {"ro": [], "rw": []}, "network": {"allow": []}}
    assert all(word in learned for word in ("~/bin", "hooks", "/var/spool", "/var/lib", "10.9.8.7"))


def test_learn_finds_a_program_that_is_not_shown_and_keeps_the_directory(user):
    tool = user.write(user.outside / "tool", "#!/bin/sh\npwd\n", 0o755)
    user.init_git()
    inner = user.directory("src/inner")
    learned = user.cordon("learn", "--workdir", "inner", tool, cwd=inner.parent).ok()
    user.write("learned.toml", learned)
    assert user.cordon("run", "--policy", "learned.toml", tool).ok() == f"{inner}\n"
    user.host('"$CORDON" learn true > cordon.toml').refused("write to another file")
