"""Images made by hand, so that a test can also make wrong ones."""

import gzip
import hashlib
import io
import json
import subprocess
import tarfile
from pathlib import Path

OCI = "application/vnd.oci.image."


def entry(name, content=None, kind=tarfile.REGTYPE, mode=0o644, link="", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.linkname, info.size = kind, mode, str(link), len(content or b"")
    for key, value in fields.items():
        setattr(info, key, value)
    return info, content


def file(name, content=b"", **fields):
    return entry(name, content, **fields)


def directory(name, mode=0o755, **fields):
    return entry(name, kind=tarfile.DIRTYPE, mode=mode, **fields)


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, kind=kind, link=target)


def tar(*entries):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, content and io.BytesIO(content))
    return output.getvalue()


def busybox():
    applets = subprocess.run(["/bin/busybox", "--list"], capture_output=True, check=True)
    names = set(applets.stdout.decode().split()) - {"busybox"}
    return [
        file("usr/bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
        link("bin", "usr/bin"),
        *(link(f"usr/bin/{name}", "busybox") for name in sorted(names)),
        file("etc/passwd", b"root:x:0:0::/root:/bin/sh\nbuilder:x:1500:1600::/:/bin/sh\n"),
        file("etc/os-release", b"ID=test\n"),
        link("etc/resolv.conf", "/run/absent/resolv.conf"),
    ]


def import_busybox(box):
    """Returns the options that run on it."""
    box.cordon("image", "import", Layout(box).add(tar(*busybox())), "test").ok()
    return ("--image", "test")


def read_archive(path):
    """The configuration and the layers of what `image export` or `docker save` wrote.

    A layer has a header and the content for each path.
    """
    with tarfile.open(path) as archive:
        (manifest,) = json.load(archive.extractfile("manifest.json"))
        layers = []
        for name in manifest["Layers"]:
            with tarfile.open(fileobj=archive.extractfile(name)) as layer:
                layers.append(
                    {
                        info.name: (info, layer.extractfile(info).read() if info.isreg() else None)
                        for info in layer
                    }
                )
        return json.load(archive.extractfile(manifest["Config"])), layers


def flatten(layers):
    files = {}

    def remove(prefix):
        for name in [name for name in files if (name + "/").startswith(prefix)]:
            del files[name]

    for layer in layers:
        for name, (info, _) in layer.items():
            parent, slash, own = name.rpartition("/")
            if own == ".wh..wh..opq":
                remove(parent + slash)
            elif own.startswith(".wh."):
                remove(f"{parent}{slash}{own[4:]}/")
            elif not info.isdir() and name in files:
                remove(name + "/")
        files |= {name: each for name, each in layer.items() if "/.wh." not in "/" + name}
    return files


def exported_layers(box, name="test"):
    box.cordon("image", "export", name, box.outside / "exported.tar").ok()
    return read_archive(box.outside / "exported.tar")[1]


def exported(box, name="test"):
    return flatten(exported_layers(box, name))


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def configuration(layers, env=(), architecture="amd64"):
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    config = {"os": "linux", "architecture": architecture, "config": {"Env": list(env)}}
    return json.dumps(config | {"rootfs": rootfs}).encode()


class Layout:
    def __init__(self, box, name="layout"):
        self.box, self.path, self.manifests = box, box.outside / name, []
        box.write(self.path / "oci-layout", '{"imageLayoutVersion": "1.0.0"}')

    def blob(self, data, kind):
        self.box.write(self.path / "blobs/sha256" / digest(data)[7:], data)
        return {"mediaType": OCI + kind, "digest": digest(data), "size": len(data)}

    def manifest(self, layers, config=None, **settings):
        stored = [gzip.compress(layer, 1, mtime=0) for layer in layers]
        document = {
            "schemaVersion": 2,
            "config": self.blob(config or configuration(layers, **settings), "config.v1+json"),
            "layers": [self.blob(layer, "layer.v1.tar+gzip") for layer in stored],
        }
        return self.blob(json.dumps(document).encode(), "manifest.v1+json")

    def tag(self, descriptor, tag="latest"):
        self.manifests.append(
            descriptor | {"annotations": {"org.opencontainers.image.ref.name": tag}}
        )
        index = {"schemaVersion": 2, "manifests": self.manifests}
        self.box.write(self.path / "index.json", json.dumps(index))
        return self.path

    def add(self, *layers, tag="latest", **settings):
        return self.tag(self.manifest(layers, **settings), tag)
