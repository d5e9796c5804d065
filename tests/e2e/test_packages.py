"""The .deb, the tarball and `cmake --install`, each used away from the checkout."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from box import REPOSITORY
from test_help import commands
from world import remove

BUILD = REPOSITORY / "build"
SESSION = """
cordon run -- sh -c 'echo staged > a.txt'; cat a.txt
cordon diff --name-status; cordon apply; cat a.txt
cordon verify --quiet files network >&2
"""
EXPECTED = "one\nM\ta.txt\nstaged\n"


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def packages(installed):
    directory = Path(tempfile.mkdtemp(prefix="cordon-test-", dir="/var/tmp"))
    directory.chmod(0o755)
    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", directory)
    yield directory
    remove(directory)


def check_prefix(user, prefix):
    assert user.host(SESSION, env={"PATH": f"{prefix}/bin:/usr/bin:/bin"}).ok() == EXPECTED
    pages = sorted((prefix / "share/man/man1").iterdir())
    names = ["cordon"] + ["-".join(["cordon", *command]) for command in commands(user)]
    assert sorted(page.stem for page in pages) == sorted(names)
    assert call("mandoc", "-T", "lint", "-W", "error", *pages) == ""
    shown = call("mandoc", "-T", "html", prefix / "share/man/man1/cordon-run.1")
    assert "--allow RULE" in " ".join(shown.split())
    assert all(path.stat().st_mode & 0o004 for path in prefix.rglob("*"))
    for path in ("cordon.schema.json", "profiles/codex.toml", "../zsh/site-functions/_cordon"):
        assert (prefix / "share/cordon" / path).is_file()
    page = "libexec/cordon/ui"
    assert sorted(os.listdir(prefix / page)) == sorted(os.listdir(BUILD / page)) != []


def test_an_installation_works_at_any_prefix(user):
    prefix = user.root / "odd place"
    call("cmake", "--install", BUILD, "--prefix", prefix)
    check_prefix(user, prefix)
    assert f'"{prefix}/bin/cordon"' in (prefix / "share/cordon/apparmor").read_text()
    unit = (prefix / "share/systemd/user/cordon-serve.service").read_text()
    assert f'ExecStart="{prefix}/bin/cordon" serve' in unit


@pytest.mark.slow
def test_the_tarball_works_anywhere_and_is_hardened(user, packages):
    prefix = user.directory(user.root / "unpacked")
    call("tar", "-xf", *packages.glob("*.tar.gz"), "--strip-components=1", "-C", prefix)
    check_prefix(user, prefix)
    for program in [prefix / "bin/cordon", *(prefix / "libexec/cordon").glob("cordon-*")]:
        facts = call("readelf", "--wide", "--file-header", "--segments", "--dynamic", program)
        assert re.search(r"Type: +DYN", facts) and "GNU_RELRO" in facts and "BIND_NOW" in facts
        assert re.search(r"GNU_STACK.* RW ", facts), program
        # What is built on Debian 12 must load with Ubuntu 22.04's C library.
        needed = re.findall(r"Name: GLIBC_(\S+)", call("readelf", "--version-info", program))
        if os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.36":
            assert not {"2.36", "ABI_DT_RELR"} & set(needed), program
    imported = call("readelf", "--wide", "--dyn-syms", prefix / "libexec/cordon/cordon-gateway")
    assert "__stack_chk_fail" in imported and re.search(r"__\w+_chk@", imported)
    noticed = re.findall(r"(?m)^  \S.*  (\S+)$", (prefix / "share/doc/cordon/NOTICE").read_text())
    assert sorted(os.listdir(prefix / "share/doc/cordon/licences")) == sorted(noticed) != []


@pytest.mark.parametrize("has_new_apparmor", [False, True])
def test_the_deb_installs_works_and_leaves(as_root, user, packages, has_new_apparmor):
    """In a mount namespace, with overlays on all that dpkg writes to."""
    [deb] = packages.glob("*.deb")
    assert re.search(r"libarchive.*libssl", call("dpkg-deb", "--field", deb, "Depends"))
    user.write(user.outside / "session", SESSION)
    script = f"""
        for top in /usr /etc /var/lib/dpkg /var/log /var/cache; do
          layer={user.root}/layers$top; mkdir -p $layer/upper $layer/work
          mount -t overlay -o lowerdir=$top,upperdir=$layer/upper,workdir=$layer/work none $top
        done
        # So that nothing is loaded into this machine's kernel.
        rm -rf /usr/bin/aa-enabled /etc/apparmor.d
        if {str(has_new_apparmor).lower()}; then
          mkdir -p /etc/apparmor.d/abi; touch /etc/apparmor.d/abi/4.0
        fi
        dpkg --no-triggers --install {deb} >&2
        setpriv --reuid {user.uid} --regid {user.gid} --clear-groups \
          env PATH=/usr/bin sh -e {user.outside}/session
        ls /usr/share/zsh/vendor-completions/_cordon /usr/share/man/man1/cordon.1* >&2
        grep -s ^profile /etc/apparmor.d/cordon || true
        dpkg --no-triggers --remove cordon >&2
        test ! -e /usr/bin/cordon -a ! -e /usr/libexec/cordon -a ! -L /etc/apparmor.d/cordon
    """
    command = ["unshare", "--mount", "--propagation=private", "sh", "-ec", script]
    result = user.call(command, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, user=0, group=0)
    profile = 'profile cordon "/usr/bin/cordon" flags=(unconfined) {\n'
    assert result.ok() == EXPECTED + profile * has_new_apparmor
