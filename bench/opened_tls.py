"""What agents do through a host with a secret, beside a direct connection and beside mitmproxy."""

import base64
import hashlib
import io
import json
import os
import shutil
import socket
import ssl
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import World, alternate, report, report_times, seconds
from network import running

SERVER = Path(__file__).with_name("tls_server.js").read_text()
PACKAGES = 500
# Prints the median time from the server's write of an event to its read here.
TOKEN_READER = """
import ssl, statistics, sys, time, urllib.request
reply = urllib.request.urlopen(sys.argv[1], context=ssl._create_unverified_context())
delays = [time.monotonic_ns() - int(line[6:]) for line in reply if line.strip()]
print(statistics.median(delays) / 1e9)
"""


def certify(directory: Path) -> None:
    """The gateway's roots are the system's too, as they are for a user."""
    key = [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-keyout",
        "server.key",
    ]
    names = ["-subj", "/CN=server.test", "-addext", "subjectAltName=DNS:server.test,IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", *key, *names, "-out", "server.pem"]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    system = Path(ssl.get_default_verify_paths().capath, "ca-certificates.crt").read_text()
    (directory / "roots.pem").write_text(system + (directory / "server.pem").read_text())


@contextmanager
def mitmproxy(directory: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    settings = [f"confdir={directory}/mitm", "ssl_insecure=true", "stream_large_bodies=1"]
    command = ["mitmdump", "-q", "--listen-host", "127.0.0.1", "--listen-port", str(port)]
    with running(command + [word for each in settings for word in ("--set", each)]):
        while socket.socket().connect_ex(("127.0.0.1", port)) != 0:
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"


def write_packages(directory: Path) -> dict[str, str]:
    """Returns the integrity of each package, which has ten files."""
    integrities = {}
    (directory / "tarballs").mkdir()
    for name in (f"package-{number}" for number in range(PACKAGES)):
        files = {f"{index}.js": base64.b64encode(os.urandom(3000)) for index in range(9)}
        files["package.json"] = json.dumps({"name": name, "version": "1.0.0"}).encode()
        with tarfile.open(directory / "tarballs" / name, "w:gz") as archive:
            for path, content in files.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
        digest = hashlib.sha512((directory / "tarballs" / name).read_bytes()).digest()
        integrities[name] = "sha512-" + base64.b64encode(digest).decode()
    return integrities


def npm_ci(world: World, directory: Path, port: int, run: list[str]) -> None:
    integrities = write_packages(directory)
    manifest = {"name": "app", "dependencies": dict.fromkeys(integrities, "1.0.0")}

    def install(host: str, prefix: list[str]) -> float:
        os.chdir(world.project(f"npm-{time.monotonic_ns()}", 1))
        packages: dict[str, object] = {"": manifest}
        for name, integrity in integrities.items():
            url = f"https://{host}:{port}/tarballs/{name}"
            packages[f"node_modules/{name}"] = {
                "version": "1.0.0",
                "resolved": url,
                "integrity": integrity,
            }
        Path("package.json").write_text(json.dumps(manifest))
        Path("package-lock.json").write_text(
            json.dumps({"lockfileVersion": 3, "packages": packages})
        )
        os.sync()
        return seconds(
            [
                *prefix,
                "npm",
                "ci",
                "--no-audit",
                "--no-fund",
                "--no-update-notifier",
                "--cache=cache",
            ]
        )

    bare = ["env", f"NPM_CONFIG_CAFILE={directory}/roots.pem"]
    times = alternate(lambda: install("server.test", run), lambda: install("127.0.0.1", bare), 5)
    report_times(f"npm ci of {PACKAGES} packages", times, "bare", 1.1)


def opened_tls(world: World) -> None:
    directory = world.root / "tls"
    directory.mkdir()
    certify(directory)
    (directory / "server.js").write_text(SERVER)
    os.chdir(world.project("opened-tls"))
    run = [
        "env",
        f"SSL_CERT_FILE={directory}/roots.pem",
        "KEY=sk-made-up-7f3a9c1e5b2d48aa90c1",
        world.cordon,
    ]
    run += ["run", "-q", "--allow", "server.test:*", "--add-host", "server.test=127.0.0.1"]
    run += ["--secret", "KEY@server.test", "--"]
    node = shutil.which("node") or "node"
    with running([node, f"{directory}/server.js", str(directory)]) as server, mitmproxy(
        directory
    ) as proxy:
        assert server.stdout is not None
        port = int(server.stdout.readline())

        def ways(command: list[str], path: str, rounds: int) -> list[float]:
            """Through Cordon, direct, and through mitmproxy."""

            def way(prefix: list[str], host: str) -> Callable[[], float]:
                return lambda: float(
                    subprocess.check_output([*prefix, *command, f"https://{host}:{port}/{path}"])
                )

            all_ways = [
                way(run, "server.test"),
                way([], "127.0.0.1"),
                way(["env", f"https_proxy={proxy}"], "127.0.0.1"),
            ]
            results = [[each() for each in all_ways] for _ in range(rounds)]
            return [statistics.median(column) for column in zip(*results)]

        def added(name: str, times: list[float], bound: float) -> None:
            ours, direct, peer = (each * 1000 for each in times)
            figures = f"{ours:.2f} ms; direct {direct:.2f}; mitmproxy {peer:.2f}"
            report(name, figures, ours - direct, " ms", bound, at_most=True)

        curl = ["curl", "-fsSk", "--cacert", "/dev/null", "-o", "/dev/null", "-w"]
        added("the first opened request, added", ways([*curl, "%{time_total}"], "flood/0", 31), 15)
        added(
            "a streamed token, added",
            ways([sys.executable, "-c", TOKEN_READER], "tokens/200", 3),
            0.2,
        )
        for version in ("1.1", "2"):
            ours, direct, peer = ways(
                [*curl, "%{speed_download}", f"--http{version}"], "flood/400", 3
            )
            name = f"opened HTTP/{version} throughput"
            report(
                name,
                f"{ours / 1e6:.0f} MB/s; direct {direct / 1e6:.0f}",
                ours / direct,
                "x",
                0.5,
                at_most=False,
            )
            report(
                "the same, against mitmproxy",
                f"mitmproxy {peer / 1e6:.0f} MB/s",
                ours / peer,
                "x",
                5,
                at_most=False,
            )
        npm_ci(world, directory, port, run)


BENCHMARKS = [opened_tls]
