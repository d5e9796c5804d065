"""`image build`: its instructions, its cache and its output."""

import gzip
import json
import os
import signal

import pytest
from box import descendants, process_state, wait_until
from builds import build, built, contents, exported, import_base, steps_run
from images import directory, file, link, tar
from subordinate import lent_ids

FILE, DIRECTORY = "644 0:0", ("755 0:0", None)


@pytest.fixture(autouse=True)
def base(box):
    import_base(box)


@pytest.mark.uid_matters
def test_a_sandbox_runs_on_what_was_built(box):
    text = "ENV WHO=world\nWORKDIR /app\nCOPY a.txt .\nRUN echo hello $WHO > greeting; rm /bin/vi"
    result = build(box, text)
    assert len(result.ok().strip()) == 12
    assert "[3/3] RUN echo hello $WHO" in result.err and "cordon run --image app" in result.err
    script = "cat /app/greeting /app/a.txt; echo $WHO; test ! -L /bin/vi"
    assert box.run(script, "--image", "app").ok() == "hello world\none\nworld\n"
    assert len(box.sandboxes()) == 1 and not list(box.state.glob("images/drafts/*"))


def test_settings_reach_the_configuration_and_arguments_do_not(box):
    text = 'ARG V=1\nLABEL v=$V\nEXPOSE 80\nUSER builder\nCMD ["serve"]\nMAINTAINER Ada'
    build(box, text, "--build-arg", "V", "--label", "given=yes", env={"V": "2"}).ok()
    document = exported(box)[0]
    assert [each.split("=")[0] for each in document["config"].pop("Env")] == ["PATH"]
    assert document["author"] == "Ada" and document["config"] == {
        "Labels": {"v": "2", "given": "yes"},
        "ExposedPorts": {"80/tcp": {}},
        "User": "builder",
        "Cmd": ["serve"],
    }


@pytest.mark.uid_matters
def test_run_has_the_user_the_directory_and_only_the_images_variables(box):
    box.env["PRIVATE"] = "of the caller"
    text = """ARG A=1
WORKDIR /app
RUN ["sh", "-c", "echo $(id -u) $HOME $PWD $A $PRIVATE $(cat) > root"]
USER builder
WORKDIR own
RUN echo $(id -u):$(id -g) $HOME > user"""
    files = built(box, text)
    assert files["root"] == (FILE, b"0 /root /app 1\n")
    assert files["own"] == ("755 1500:1600", None)
    assert files["own/user"] == ("644 1500:1600", b"1500:1600 /home/builder\n")


OWNERS = """WORKDIR /app
RUN mkdir data && chown builder:staff data && chmod 2775 data && echo x > locked && chmod 0 locked
COPY --chown=builder a.txt own/
USER builder
RUN touch data/new && echo more >> own/a.txt
USER root
RUN chown 7:50 data/new && ln -s x link && chown -h 8:9 link"""


def assert_owners(files):
    assert {path: attributes for path, (attributes, _) in files.items()} == {
        "data": "2775 1500:50",
        "data/new": "644 7:50",
        "locked": "0 0:0",
        "own": "755 1500:1600",
        "own/a.txt": "644 1500:1600",
        "link": "777 8:9",
    }


@pytest.mark.uid_matters
def test_owners_last_between_steps_with_one_id(box):
    assert_owners(built(box, OWNERS))


@pytest.mark.uid_matters
def test_with_subordinate_ids_a_user_has_only_its_own_rights(box, internet):
    with lent_ids(internet, box):
        assert_owners(built(box, OWNERS))
        for command in ("touch /etc/new", "cat locked"):
            assert "Permission denied" in build(box, f"{OWNERS}\nUSER builder\nRUN {command}").err
        text = "USER builder\nRUN --mount=type=cache,target=/c,uid=1500 touch /c/f; id -G # {}"
        assert all("| 1600 50\n" in build(box, text.format(n)).err for n in (1, 2))


def test_copy_places_files_directories_and_matches(box):
    box.write("src/deep/run.sh", "", 0o750)
    box.link("src/link", "/etc/passwd")
    box.link("alias", "a.txt")
    os.link(box.project / "src/b.txt", box.project / "src/same")
    text = """WORKDIR /app
COPY src tree
COPY a.txt renamed
COPY ["alias", "src/*.txt", "none*", "into/"]
COPY a.txt tree
COPY --chown=builder:staff --chmod=600 a.txt owned/
COPY --chown=7 --exclude=**/*.sh --exclude=link src/deep seven
COPY --parents src/./*/*.sh a.txt parents/
RUN test tree/b.txt -ef tree/same"""
    assert built(box, text) == {
        "tree": DIRECTORY,
        "tree/a.txt": (FILE, b"one\n"),
        "tree/b.txt": (FILE, b"two\n"),
        "tree/same": (FILE, b"two\n"),
        "tree/deep": DIRECTORY,
        "tree/deep/run.sh": ("750 0:0", b""),
        "tree/link": ("777 0:0", "/etc/passwd"),
        "renamed": (FILE, b"one\n"),
        "into": DIRECTORY,
        "into/alias": (FILE, b"one\n"),
        "into/b.txt": (FILE, b"two\n"),
        "owned": ("755 1500:50", None),
        "owned/a.txt": ("600 1500:50", b"one\n"),
        "seven": ("755 7:7", None),
        "parents": DIRECTORY,
        "parents/a.txt": (FILE, b"one\n"),
        "parents/deep": DIRECTORY,
        "parents/deep/run.sh": ("750 0:0", b""),
    }


def test_stages_are_built_only_if_needed(box):
    import_base(box, file("tool", b"tool\n", uid=5, gid=6, mode=0o4755), name="tools")
    text = """FROM base AS first
RUN mkdir /out; echo made > /out/result
FROM absent AS unused
RUN false
FROM scratch
COPY --from=first /out /app
COPY --link --from=docker.io/library/tools /tool /app/"""
    assert built(box, text) == {"result": (FILE, b"made\n"), "tool": ("4755 5:6", b"tool\n")}
    assert len(exported(box)[1]) == 3
    assert built(box, text, "--target", "first", under="out") == {"result": (FILE, b"made\n")}


def test_heredocs(box):
    text = """WORKDIR /app
ARG A=1
COPY <<plain <<-"quoted" ./
'$A'
plain
\t$A
\tquoted
RUN <<END
echo one > script
echo two >> script
END
RUN <<END
#!/bin/awk -f
BEGIN { print "awk" > "program" }
END
RUN cat <<END > input
$A
END"""
    expected = {"plain": "'1'\n", "quoted": "$A\n", "script": "one\ntwo\n", "program": "awk\n"}
    assert contents(box, text) == expected | {"input": "1\n"}
    assert not [path for path in exported(box)[1] if "cordon" in path]


def test_add_unpacks_archives_and_copies_other_files(box):
    entries = [file("tmp/f", b"f", uid=3), file("bin/g", b"g"), directory("app", 0o750)]
    box.write("root.tgz", gzip.compress(tar(*entries, link("app/link", "x"))))
    box.write("plain.gz", gzip.compress(b"no archive\n" * 100))
    build(box, "ADD root.tgz /\nADD plain.gz a.txt /app/\nCOPY root.tgz /app/").ok()
    files = exported(box)[1]
    assert files["tmp"] == ("1777 0:0", None) and files["tmp/f"] == ("644 3:0", b"f")
    assert files["bin"][1] == "usr/bin" and files["usr/bin/g"] == (FILE, b"g")
    assert files["app"] == ("750 0:0", None)
    names = {path[4:] for path in files if path.startswith("app/")}
    assert names == {"link", "plain.gz", "a.txt", "root.tgz"}


def test_dockerignore_and_the_file_option(box):
    box.write("src/keep.md", "")
    box.write(".dockerignore", "*\n!src\nsrc/*.txt\n")
    assert set(built(box, "COPY . /app")) == {"src", "src/keep.md"}
    assert "Dockerfile:2: .dockerignore leaves out a.txt" in build(box, "COPY a.txt /").err
    box.write("ci/Other", "FROM base\nCOPY . /app")
    box.write("ci/Other.dockerignore", "**\n!**/b.txt")
    box.cordon("image", "build", "-f", "ci/Other", ".", "app").ok()
    assert [path for path in exported(box)[1] if "app/" in path] == ["app/src", "app/src/b.txt"]
    box.cordon("image", "build", "-f-", "src", "app", input=b"FROM scratch\nCOPY b.txt /").ok()
    assert list(exported(box)[1]) == ["b.txt"]


@pytest.mark.uid_matters
def test_mounts_leave_nothing_in_the_image(box):
    text = """FROM base AS tools
RUN mkdir /t; echo tool > /t/x
FROM base
WORKDIR /app
ARG N
RUN --mount=type=cache,target=/var/cache/own --mount=type=tmpfs,target=/scratch \\
    echo $N >> /var/cache/own/runs; cp /var/cache/own/runs .; touch /scratch/x
RUN --mount=source=a.txt,target=in --mount=from=tools,source=/t,target=/t \\
    cat in /t/x > read && ! touch in
RUN --mount=target=/context,rw echo more >> /context/a.txt; cp /context/a.txt written"""
    expected = {"read": "one\ntool\n", "written": "one\nmore\n"}
    assert contents(box, text, "--build-arg=N=1") == expected | {"runs": "1\n"}
    assert contents(box, text, "--build-arg=N=2") == expected | {"runs": "1\n2\n"}
    assert not {"var/cache/own", "scratch", "t", "context"} & set(exported(box)[1])
    assert box.read("a.txt") == "one\n"
    box.write("a.txt", "new\n")
    assert contents(box, text, "--build-arg=N=2")["read"] == "new\ntool\n"
    assert contents(box, text, "--build-arg=N=3", "--no-cache")["runs"] == "3\n"


def test_onbuild_runs_in_the_next_build_only(box):
    build(box, "ONBUILD COPY a.txt /app/\nONBUILD RUN echo x >> /app/count", name="parent").ok()
    assert contents(box, "FROM parent AS a\nFROM a") == {"a.txt": "one\n", "count": "x\n"}


def test_only_what_has_changed_runs_again(box):
    text = "COPY a.txt /\nRUN cat /proc/sys/kernel/random/uuid > /id\nARG A\nCOPY src /s\nRUN true"
    everything = ["COPY", "RUN", "COPY", "RUN"]
    assert steps_run(box, text) == everything
    first = build(box, text).ok()
    assert steps_run(box, text) == [] and build(box, text).ok() == first
    box.write("a.txt", "one\n")
    box.write("unrelated", "")
    assert steps_run(box, text) == []
    assert steps_run(box, text, "--build-arg", "A=1") == ["RUN"]
    times = (box.project / "src/b.txt").stat()
    os.utime(box.write("src/b.txt", "owt\n"), ns=(times.st_atime_ns, times.st_mtime_ns))
    assert steps_run(box, text) == ["COPY", "RUN"]
    (box.project / "src/b.txt").chmod(0o600)
    assert steps_run(box, text) == ["COPY", "RUN"]
    assert steps_run(box, text, "--no-cache") == everything
    assert steps_run(box, text) == []
    import_base(box, file("newer"))
    assert steps_run(box, text) == everything


def test_a_rebuilt_stage_with_the_same_result_keeps_the_later_steps(box):
    text = "FROM base AS a\nRUN echo same > /f # {}\nFROM base\nCOPY --from=a /f /\nRUN true"
    assert steps_run(box, text.format(1)) == ["RUN", "COPY", "RUN"]
    assert steps_run(box, text.format(2)) == ["RUN"]


def test_a_failure_names_its_line_and_keeps_the_earlier_steps(box):
    result = build(box, "RUN true\nRUN printf 'why\\033]0;title\\a \\033[1mnot' >&2; exit 3")
    assert result.status == 1 and "  | why\\x1b]0;title\\x07 not\n" in result.err
    assert result.err.endswith("cordon: Dockerfile:3: the command exited with status 3\n")
    assert [each["names"] for each in box.json("image", "ls")["images"]] == [["base:latest"]]
    assert steps_run(box, "RUN true\nRUN :") == ["RUN"]


@pytest.mark.parametrize(
    "line, words",
    [
        ("COPY absent /", "there is no absent in the context"),
        ("COPY --from=base /absent /", "there is no /absent in base"),
        ("COPY --chown=nobody a.txt /", "lacks nobody"),
        ("COPY src /etc/passwd", "/etc/passwd is not a directory"),
        ("USER nobody\nRUN true", "lacks the user nobody"),
    ],
)
def test_a_step_that_cannot_be_done_says_why(box, line, words):
    build(box, line, "--quiet").refused("Dockerfile:", words)


def test_what_is_not_supported_is_refused_before_any_step(box):
    result = build(box, "RUN echo started\nRUN --mount=type=ssh true")
    result.refused("Dockerfile:3: RUN --mount=type=ssh is not supported")
    box.cordon("image", "build", "src", "app").refused("there is no Dockerfile in src")
    box.cordon("image", "build", ".").refused("give a directory and a name")
    box.cordon("image", "build", "--rw", "/", ".", "app").refused("unknown option --rw")


def test_gc_removes_the_cache_and_keeps_the_images(box):
    text = "RUN --mount=type=cache,target=/c echo x >> /c/n; mkdir /app; cp /c/n /app # {}"
    build(box, text.format(1)).ok()
    assert contents(box, text.format(2)) == {"n": "x\nx\n"}
    layers = len(os.listdir(box.state / "images/layers"))
    assert box.json("gc")["build_cache"] == 0
    assert box.json("gc", "--build-cache", "--dry-run")["build_cache"] > 0
    assert steps_run(box, text.format(2)) == []
    assert "of the build cache" in box.cordon("gc", "--build-cache").ok()
    assert len(os.listdir(box.state / "images/layers")) == layers - 1
    assert exported(box)[1]["app/n"][1] == b"x\nx\n"
    assert contents(box, text.format(2)) == {"n": "x\n"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_leaves_no_process(box, number):
    box.write("Dockerfile", "FROM base\nRUN true\nRUN echo started; exec sleep 100")
    with box.start([box.program, "image", "build", ".", "app"]) as process:
        assert b"  | started\n" in process.stderr
        family = descendants(process.pid)
        process.send_signal(number)
        assert process.wait() == -number
    wait_until(lambda: not any(map(process_state, family)))
    assert steps_run(box, "RUN true") == ([] if number == signal.SIGINT else ["RUN"])


def test_builds_at_once_share_a_cache_mount_in_turn(box):
    script = "echo $N >> /c/log; sleep 0.1; echo $N >> /c/log"
    box.write("Dockerfile", f"FROM base\nARG N\nRUN --mount=type=cache,target=/c {script}")
    command = (
        "for n in 1 2 3; do $CORDON image build --json --build-arg N=$n . app$n > ../$n & done"
    )
    box.host(f"{command}; wait").ok()
    assert len({json.loads(box.read(f"../{n}"))["id"] for n in (1, 2, 3)}) == 3
    log = contents(box, "WORKDIR /app\nRUN --mount=type=cache,target=/c cp /c/log .")["log"].split()
    assert log[::2] == log[1::2] and sorted(log[::2]) == ["1", "2", "3"]
