"""Images with a user, a directory and a home of their own, and one with the machine's real apt."""

import functools
import json
import subprocess
from pathlib import Path

from images import Layout, busybox, configuration, directory, file, tar
from test_running_images import with_libraries

USERS = """root:x:0:0::/root:/bin/sh
_apt:x:42:65534::/nonexistent:/bin/false
node:x:1000:1001::/home/node:/bin/sh
other:x:1500:1600::/home/other:/bin/sh
"""
GROUPS = "root:x:0:\nstaff:x:50:other,node\nnode:x:1001:\nother:x:1600:\n"
REPOSITORY = "deb [trusted=yes] http://apt.test/files/apt ./\n"


def accounts(users=USERS):
    return [file("etc/passwd", users.encode()), file("etc/group", GROUPS.encode())]


def import_image(box, *entries, name="test", base=b"", env=(), **settings):
    """Busybox with `entries`, and `settings` such as User in its configuration."""
    layers = [tar(*busybox()), *([base] if base else []), tar(*accounts(), *entries)]
    config = json.loads(configuration(layers, env))
    config["config"] |= settings
    path = Layout(box, f"layout-{name}").add(*layers, config=json.dumps(config).encode())
    box.cordon("image", "import", path, name).ok()
    return ("--image", name)


@functools.cache
def apt_layer():
    programs = [f"/usr/bin/{name}" for name in "apt-get dpkg dpkg-deb dpkg-split tar".split()]
    programs += [f"/usr/lib/apt/methods/{name}" for name in ("http", "store", "copy")]
    entries = with_libraries(*programs, "/usr/sbin/useradd")
    entries += [file(str(at)[1:], at.read_bytes()) for at in Path("/usr/share/dpkg").glob("*table")]
    for name in ("ldconfig", "start-stop-daemon"):
        entries.append(file(f"usr/sbin/{name}", b"#!/bin/sh\n", mode=0o755))
    directories = """etc/apt/apt.conf.d etc/apt/preferences.d var/lib/apt/lists/partial var/log/apt
        var/cache/apt/archives/partial var/lib/dpkg/updates var/lib/dpkg/info root"""
    entries += map(directory, directories.split())
    entries += [file("var/lib/dpkg/status"), file("etc/apt/sources.list", REPOSITORY.encode())]
    return tar(*entries)


def publish_package(internet):
    """`greet`, whose script adds an account and gives it a directory, as a service's does."""
    top = internet.directory / "files/apt"
    if top.exists():
        return
    fields = "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: a <a@b.test>\n"
    fields += "Provides: fuse, s3fs\n"  # which Mastra's default template installs
    fields += "Description: x\n"
    script = "#!/bin/sh -e\n/usr/sbin/useradd -u 777 -g 50 greeter\n"
    script += "mkdir -p /var/lib/greet\nchown greeter:staff /var/lib/greet\n"
    for path, text in {
        "DEBIAN/control": fields,
        "DEBIAN/postinst": script,
        "usr/bin/greet": "#!/bin/sh\necho greetings\n",
    }.items():
        target = top / "tree" / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)
        target.chmod(0o555)  # dpkg treats a read-only file differently
    index = f"""dpkg-deb -Zgzip --root-owner-group --build tree greet.deb
        printf '{fields}Filename: ./greet.deb\nSize: %s\nSHA256: %s\n' \
            $(stat -c %s greet.deb) $(sha256sum greet.deb | cut -c -64) > Packages"""
    subprocess.run(["sh", "-ec", index], cwd=top, check=True, capture_output=True)
