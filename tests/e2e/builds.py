"""Building images, and reading them back through `image export`."""

import json

from images import busybox, directory, file, flatten, read_archive, tar

ACCOUNTS = [
    file("etc/passwd", b"root:x:0:0::/root:/bin/sh\nbuilder:x:1500:1600::/home/builder:/bin/sh\n"),
    file("etc/group", b"root:x:0:\nbuilder:x:1600:\nstaff:x:50:builder\n"),
]


def import_base(box, *extra, name="base"):
    directories = [directory("tmp", 0o1777), directory("root", 0o700)]
    archive = tar(*busybox(), *ACCOUNTS, *directories, *extra)
    box.cordon("image", "import", "-", name, input=archive).ok()


def build(box, text, *flags, name="app", **options):
    """`text` gets a FROM if it has none."""
    box.write("Dockerfile", text if "FROM " in text else f"FROM base\n{text}\n")
    return box.cordon("image", "build", *flags, ".", name, **options)


def steps_run(box, text, *flags, **options):
    """The keywords of the steps that did not come from the cache."""
    steps = json.loads(build(box, text, "--json", *flags, **options).ok())["steps"]
    return [step["instruction"].split()[0] for step in steps if not step["cached"]]


def read_image(path):
    """The configuration, and each path's ("MODE UID:GID", content), from what Docker would load."""
    configuration, layers = read_archive(path)
    entries = flatten([{name.rstrip("/"): each for name, each in one.items()} for one in layers])
    files = {}
    for name, (info, content) in entries.items():
        if info.issym() or info.islnk():
            content = info.linkname if info.issym() else entries[info.linkname][1]
        mode = 0o777 if info.issym() else info.mode & 0o7777
        files[name] = (f"{mode:o} {info.uid}:{info.gid}", content)
    for name in list(files):
        while name := name.rpartition("/")[0]:
            files.setdefault(name, ("755 0:0", None))
    return configuration, files


def exported(box, name="app"):
    box.cordon("image", "export", name, box.root / "exported.tar").ok()
    return read_image(box.root / "exported.tar")


def built(box, text, *flags, under="app"):
    """What the image has beneath a directory."""
    build(box, text, *flags).ok()
    files = exported(box)[1].items()
    return {path[len(under) + 1 :]: each for path, each in files if path.startswith(under + "/")}


def contents(box, text, *flags):
    files = built(box, text, *flags).items()
    return {path: data.decode("latin-1") for path, (_, data) in files if isinstance(data, bytes)}
