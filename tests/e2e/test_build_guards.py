"""A Dockerfile and its context are untrusted."""

import hashlib
import os
import re

import pytest
from box import tree_of
from builds import build, built, contents, exported, import_base, steps_run
from images import Layout, busybox, file, link, tar
from test_images import registry  # noqa: F401
from test_policy_files import ceiling  # noqa: F401

KEY = "-----BEGIN PRIVATE KEY-----\n" + "bWFkZSB1cA" * 6 + "\n-----END PRIVATE KEY-----\n"
TOKEN = "sk-made-up-7f3a9c1e5b2d4a6f8e0c"
FETCH = "WORKDIR /app\nRUN wget -qO page http://api.test/"


@pytest.fixture(autouse=True)
def base(box):
    import_base(box)


def test_no_path_or_symlink_leads_out_of_the_context(box):
    decoy = box.outside / "decoy"
    box.link("absolute", decoy)
    box.link("relative", os.path.relpath(decoy, box.project))
    box.link("directory", box.outside)
    box.link("inside", "/src/b.txt")
    assert box.read("absolute") == box.read("relative") == "decoy\n"
    assert contents(box, "COPY inside /app/") == {"inside": "two\n"}
    for source in ("absolute", "relative", "directory/decoy", "../../outside/decoy", decoy):
        for line in (f"COPY {source} /", f"RUN --mount=source={source},target=/m true"):
            build(box, line, "-q").refused("in the context")
    assert built(box, "WORKDIR /app\nCOPY dir*/* abs* ./") == {}
    assert built(box, "COPY . /app")["absolute"][1] == str(decoy)
    assert build(box, "RUN --mount=target=/m cat /m/absolute").status == 1
    for name in ("Dockerfile", ".dockerignore"):
        planted = box.link(f"src/{name}", decoy)
        box.cordon("image", "build", "src", "app").refused("leads out of")
        planted.unlink()
        box.write("src/Dockerfile", "FROM base")
    box.cordon("image", "build", "-fDockerfile", box.home, "app").refused("your home directory")


@pytest.mark.uid_matters
def test_no_symlink_or_archive_leads_out_of_a_stage(box):
    before = tree_of(box.outside)
    start = f"FROM base AS a\nRUN ln -s {box.outside} /out\n"
    box.write("linked.tar", tar(link("way", box.outside), file("way/planted", b"x")))
    text = f"{start}COPY a.txt /out/\nWORKDIR /out/new\nADD linked.tar /\n"
    files = built(box, text, under=str(box.outside)[1:])
    assert set(files) == {"a.txt", "new", "planted"}
    for line in ("COPY --from=a /out/decoy /", "RUN --mount=from=a,source=/out,target=/m true"):
        build(box, f"{start}FROM base\n{line}", "-q").refused("there is no /out")
    box.write("up.tar", tar(file("../../planted")))
    build(box, "ADD up.tar /", "-q").refused("leads out")
    assert build(box, f"{start}RUN --mount=type=cache,target=/out cat /out/decoy").status == 1
    for path in (box.outside / "decoy", box.project / "a.txt", box.state):
        build(box, f"RUN test ! -e {path}").ok()
    assert tree_of(box.outside) == before


@pytest.mark.parametrize("line", ["COPY . /app", "RUN --mount=target=/m cp -r /m /app"])
def test_the_context_is_masked_as_a_workspace_is(box, line):
    box.write("fixture.pem", KEY)
    box.init_git()
    box.write(".env", f"PORT=80\nTOKEN={TOKEN}\n")
    box.write("src/notes", KEY)
    box.write("private/plan", "")
    shown = contents(box, line, "--show", ".env", "--show", "notes")
    assert TOKEN in shown[".env"] and shown["src/notes"] == KEY and "private/plan" in shown
    result = build(box, line, "--hide", "private")
    assert "masked the secrets in .env, and left out src/notes; --show GLOB" in result.err
    files = contents(box, line, "--hide", "private")
    assert files[".env"].startswith("PORT=80\nTOKEN=cordon-masked-")
    assert "fixture.pem" in files and not {"src/notes", "private/plan"} & set(files)


def test_a_masked_or_hidden_file_cannot_be_named_another_way(box):
    box.write("src/.env", f"TOKEN={TOKEN}\n")
    box.write("src/id_rsa", KEY)
    box.write("src/token", TOKEN)
    box.link("src/alias", ".env")
    box.link("src/other", "b.txt")
    box.write("cordon.toml", '[files]\nhide = ["src/b.txt"]\n')
    box.init_git()
    box.host("git rm -q --cached src/.env src/id_rsa").ok()

    def from_src(line, *flags):
        box.write("src/Dockerfile", f"FROM base\n{line}")
        return box.cordon("image", "build", "-q", *flags, box.project / "src", "app", cwd=box.home)

    from_src("COPY alias token /").ok()
    files = exported(box)[1]
    assert b"cordon-masked-" in files["alias"][1] and files["token"][1] == TOKEN.encode()
    from_src("COPY id_rsa /").refused("holds a credential", "--show id_rsa")
    from_src("COPY other /").refused("the policy hides other")
    secret = ("--secret=K@api.test", f"--secret-from=K=file:{box.project}/src/token")
    from_src("COPY token /", "--allow=api.test", *secret).refused("the policy hides token")


@pytest.mark.uid_matters
def test_run_has_only_the_network_that_is_allowed(box, internet):
    denied = build(box, FETCH)
    assert denied.status == 1 and "--allow api.test" in denied.err
    assert build(box, FETCH, "--allow", "other.test").status == 1
    assert build(box, FETCH.replace("RUN", "RUN --network=none"), "--allow=api.test").status == 1
    box.write("cordon.toml", '[network]\nallow = ["api.test"]\n')
    untrusted = build(box, FETCH)
    assert untrusted.status == 1 and "cordon trust" in untrusted.err
    assert internet.requests == []
    box.cordon("trust").ok()
    assert contents(box, FETCH) == {"page": "hello\n"}


def test_a_step_that_was_denied_runs_again_once_it_is_allowed(box, internet):
    text = f"{FETCH} || true"
    assert steps_run(box, text) == ["WORKDIR", "RUN"] and steps_run(box, text) == []
    assert steps_run(box, text, "--allow=other.test") == ["RUN"]
    assert contents(box, text, "--allow=api.test") == {"page": "hello\n"}
    assert steps_run(box, text, "--allow=api.test", "--allow=more.test") == []
    assert contents(box, text) == {"page": "hello\n"}


def test_a_secret_reaches_its_host_and_not_the_image(box, internet):
    box.env["NPM_TOKEN"] = TOKEN
    fetch = 'wget -qO page --header "Authorization: $(cat /run/secrets/npm-token)" http://api.test'
    text = f"WORKDIR /app\nRUN --mount=type=secret,id=npm-token {fetch}; env > variables"
    files = contents(box, text, "--allow=api.test", "--secret=NPM_TOKEN@api.test:80")
    assert internet.headers[0]["Authorization"] == TOKEN
    assert re.search("NPM_TOKEN=.*cordon", files["variables"])
    assert TOKEN not in str(exported(box)) and "run/secrets/npm-token" not in exported(box)[1]


def test_add_fetches_a_url_under_the_policy(online, internet):
    text = "ADD https://api.test/page /app/"
    denied = build(online, text)
    assert denied.status == 1 and "--allow api.test" in denied.err
    assert build(online, "ADD http://127.0.0.1/page /", "--network=public").status == 1
    assert internet.requests == []
    assert built(online, text, "--allow=api.test") == {"page": ("600 0:0", b"hello\n")}
    assert steps_run(online, text, "--allow=api.test") == [] and len(internet.requests) == 2
    checked = "ADD --checksum=sha256:{} https://api.test/page /"
    build(online, checked.format("0" * 64), "--allow=api.test", "-q").refused("has the checksum")
    right = checked.format(hashlib.sha256(b"hello\n").hexdigest())
    build(online, right, "--allow=api.test").ok()
    assert steps_run(online, right) == []
    assert build(online, "ADD https://api.test/files/absent /", "--allow=api.test").status == 1


def test_nothing_is_pulled_unasked(box, registry):  # noqa: F811
    def push(edition):
        path = Layout(box, edition).add(tar(*busybox(), file("app/edition", edition.encode())))
        box.host(f"skopeo copy --dest-tls-verify=false oci:{path} docker://{registry}/tools:1").ok()

    push("old")
    text = "FROM images.test/tools:1"
    build(box, text, "--network=public").refused("images.test/tools:1", "--yes")
    build(box, text, "--yes", "--deny=images.test").refused("the policy denies images.test")
    for answer, outcome in (("n", "pulls nothing unasked"), ("y", "it holds")):
        assert len(box.json("image", "ls")["images"]) == 1
        terminal = box.terminal([box.program, "image", "build", ".", "app"])
        terminal.expect_exact("[y/n]")
        terminal.sendline(answer)
        terminal.expect_exact(outcome)
        terminal.wait()
    push("new")
    assert contents(box, text, "--yes") == {"edition": "old"}
    assert contents(box, text, "--pull") == {"edition": "new"}


def test_the_ceiling_bounds_images_and_hosts(box, internet, ceiling):  # noqa: F811
    import_base(box, name="other")
    ceiling('image = "base"\n[network]\nallow = ["other.test"]')
    build(box, "RUN true").ok()
    build(box, "COPY --from=other /etc /").refused("policy.toml forbids the image other")
    assert build(box, FETCH, "--allow=api.test").status == 1 and internet.requests == []


def test_another_project_shares_no_cache(box):
    text = "FROM base\nWORKDIR /app\nRUN --mount=type=cache,target=/c echo x >> /c/n; cp /c/n ."
    assert contents(box, text + " # first") == {"n": "x\n"}
    assert contents(box, text) == {"n": "x\nx\n"}
    other = box.write(box.home / "other/Dockerfile", text).parent
    box.cordon("image", "build", other, "app").ok()
    assert exported(box)[1]["app/n"][1] == b"x\n"


def test_limits_hold(box):
    result = build(box, "RUN true\nRUN sleep 30", "--timeout", "1s")
    assert result.status == 124 and "its --timeout of 1s" in result.err
    box.write("large", bytes(600_000))
    build(box, "COPY large /a\nCOPY large /b", "--disk=1M", "-q").refused("Dockerfile:3", "--disk")
    hog = "RUN dd if=/dev/zero of=/dev/null bs=200M count={}"
    result = build(box, hog.format(100), "--memory=32M")
    assert result.status == 1 and "memory" in result.err
    build(box, hog.format(1)).ok()


@pytest.mark.parametrize("target", ["/run/cordon/cordon-guest", "/own/cordon", "/kernel/sys"])
def test_no_mount_covers_cordons_own_files_or_the_kernels(box, target):
    links = "RUN ln -s /run /own; ln -s /proc /kernel"
    build(box, f"{links}\nRUN --mount=source=a.txt,target=/run/plain cat /run/plain").ok()
    text = f"{links}\nRUN --mount=source=a.txt,target={target} true"
    build(box, text, "-q").refused("Dockerfile:3: a build step cannot have a mount at")
