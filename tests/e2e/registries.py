"""The real package managers, a private registry with one package for each, and their projects."""

import base64
import hashlib
import http.server
import io
import json
import os
import ssl
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path
from urllib.parse import unquote

import pytest
from box import PYTHON
from internet import PUBLIC, Server, serve_in_thread
from serving import CLIENTS

TOKEN = "made-up-registry-token-5f1c"
LOGIN = base64.b64encode(f"ada:{TOKEN}".encode()).decode()
DEBIANS_MAVEN = Path("/usr/share/maven-repo")


@pytest.fixture(scope="session")
def tools_prefix(installed):
    """At a place that any user can reach."""
    if os.geteuid() != 0 or not (CLIENTS / "tools/bin/mise").exists():
        skip = pytest.fail if os.environ.get("CORDON_TEST_STRICT") else pytest.skip
        skip("needs root, and the tools that scripts/need-clients.sh gets from micromamba")
    point = tempfile.mkdtemp(prefix="cordon-test-", dir="/var/tmp")
    subprocess.run(["mount", "--bind", "-o", "ro", CLIENTS, point], check=True)
    yield Path(point)
    subprocess.run(["umount", "-l", point], check=True)
    os.rmdir(point)


@pytest.fixture
def developer(box, tools_prefix):
    """A box with every package manager. `yarn` is the current one, and `yarn1` the classic."""
    programs = box.home / ".local/bin"
    box.link(programs / "pnpm", tools_prefix / "node_modules/pnpm/bin/pnpm.cjs")
    box.link(programs / "yarn1", tools_prefix / "node_modules/yarn/bin/yarn.js")
    box.env["PATH"] = f"{programs}:{tools_prefix}/tools/bin:{box.env['PATH']}"
    return box


def tarball(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def npm_files(url):
    manifest = {"name": "tiny", "version": "1.0.0"}
    package = tarball(
        {"package/package.json": json.dumps(manifest), "package/index.js": "console.log('tiny')"}
    )
    dist = {
        "tarball": f"{url}/npm/tiny/-/tiny-1.0.0.tgz",
        "shasum": hashlib.sha1(package).hexdigest(),
        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode(),
    }
    listing = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest | {"dist": dist}}}
    listing["time"] = {"1.0.0": "2020-01-01T00:00:00.000Z"}
    return {"/npm/tiny": json.dumps(manifest | listing), "/npm/tiny/-/tiny-1.0.0.tgz": package}


def python_files():
    name = "tiny-1.0-py3-none-any.whl"
    wheel = {
        "tiny.py": "print('tiny')",
        "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0",
        "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
        "tiny-1.0.dist-info/RECORD": "",
    }
    page = f'<!DOCTYPE html><a href="../../packages/{name}">{name}</a>'
    return {"/pypi/simple/tiny/": page, f"/pypi/packages/{name}": zipped(wheel)}


def cargo_files(url, is_private):
    crate = tarball(
        {
            "tiny-1.0.0/Cargo.toml": '[package]\nname = "tiny"\nversion = "1.0.0"\n',
            "tiny-1.0.0/src/lib.rs": 'pub const NAME: &str = "tiny";',
        }
    )
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}}
    return {
        "/cargo/index/config.json": json.dumps(
            {"dl": f"{url}/cargo/crates", "auth-required": is_private}
        ),
        "/cargo/index/ti/ny/tiny": json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}),
        "/cargo/crates/tiny/1.0.0/download": crate,
    }


def go_files():
    module, top = "module example.test/tiny\n", "example.test/tiny@v1.0.0"
    source = {f"{top}/go.mod": module, f"{top}/tiny.go": 'package tiny\nconst Name = "tiny"\n'}
    files = {"info": '{"Version": "v1.0.0"}', "mod": module, "zip": zipped(source)}
    return {f"/go/example.test/tiny/@v/v1.0.0.{kind}": data for kind, data in files.items()}


class Packages(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def content(self):
        path = unquote(self.path)
        if not path.startswith("/maven/"):
            return self.server.registry.files.get(path)
        file = DEBIANS_MAVEN / path.removeprefix("/maven/").removesuffix(".sha1")
        if not file.is_file():
            return None
        data = file.read_bytes()
        return hashlib.sha1(data).hexdigest() if path.endswith(".sha1") else data

    def do_GET(self):
        registry = self.server.registry
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        has_token = (self.headers["Authorization"] or "-").split()[-1] in (TOKEN, LOGIN)
        registry.requests.append((self.command, self.path, has_token))
        content = self.content()
        status = 401 if registry.is_private and not has_token else 200 if content else 404
        content = content if status == 200 else b""
        content = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        self.send_header("WWW-Authenticate", 'Basic realm="registry"')
        self.send_header("Content-Length", len(content))
        self.send_header("Content-Type", "text/html" if "/simple/" in self.path else "text/plain")
        self.send_header("Cache-Control", "max-age=3600")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_HEAD = do_PUT = do_POST = do_GET


class Registry:
    """A private one speaks TLS and wants the token. Maven's part is Debian's own repository."""

    def __init__(self, internet, is_private):
        context = None
        if is_private:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*(internet.directory / f"server.{x}" for x in ("pem", "key")))
        self.server = serve_in_thread(Server((PUBLIC, 0), Packages, context))
        self.server.registry, self.is_private, self.requests = self, is_private, []
        self.host = f"npm.test:{self.server.port}"
        self.url = f"{'https' if is_private else 'http'}://{self.host}"
        self.files = npm_files(self.url) | python_files() | go_files()
        self.files |= cargo_files(self.url, is_private)

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture
def mirror(internet):
    registry = Registry(internet, False)
    yield registry
    registry.stop()


@pytest.fixture
def private(internet, box):
    registry = Registry(internet, True)
    box.env["SSL_CERT_FILE"] = str(internet.roots)
    yield registry
    registry.stop()


def configure(box, registry):
    """Each client's own settings, with the token in the form that is usual for it."""
    url, host, secret = registry.url, registry.host, registry.is_private
    with_login = url.replace("://", f"://ada:{TOKEN}@") if secret else url
    server = f"<server><id>ours</id><username>ada</username><password>{TOKEN}</password></server>"
    files = {
        ".npmrc": f"registry={url}/npm/\n"
        + secret * f"//{host}/:_authToken=${{MY_TOKEN}}\nalways-auth=true\n",
        ".yarnrc.yml": f"npmRegistryServer: {url}/npm\nunsafeHttpWhitelist: [npm.test]\n"
        + secret * f"npmAuthToken: {TOKEN}\nnpmAlwaysAuth: true\n",
        ".bunfig.toml": f'[install.registry]\nurl = "{url}/npm/"\n'
        + secret * 'token = "$MY_TOKEN"\n',
        ".config/pip/pip.conf": f"[global]\nindex-url = {with_login}/pypi/simple\n"
        "trusted-host = npm.test\n",
        ".config/uv/uv.toml": f'[[index]]\nurl = "{url}/pypi/simple"\ndefault = true\n',
        ".netrc": secret * f"machine npm.test login ada password {TOKEN}\n",
        ".config/go/env": f"GOPROXY={url}/go\nGONOSUMDB=example.test\n",
        ".cargo/config.toml": '[source.crates-io]\nreplace-with = "ours"\n'
        f'[registries.ours]\nindex = "sparse+{url}/cargo/index/"\n',
        ".cargo/credentials.toml": secret * f'[registries.ours]\ntoken = "{TOKEN}"\n',
        ".m2/settings.xml": "<?xml version='1.0'?><settings><!-- ours --><mirrors><mirror>"
        f"<id>ours</id><mirrorOf>*</mirrorOf><url>{url}/maven</url></mirror></mirrors>"
        f"<servers>{secret * server}</servers></settings>",
        ".gradle/init.d/ours.gradle": "allprojects { repositories { maven {\n"
        f'  url = "{url}/maven"\n  allowInsecureProtocol = true\n}} }} }}\n',
    }
    for name, text in files.items():
        box.write(box.home / name, text)
    box.env["MY_TOKEN"] = TOKEN


def pom():
    def plugin(name):
        versions = (DEBIANS_MAVEN / "org/apache/maven/plugins" / name).glob("*/*.jar")
        newest = max((jar.parent.name for jar in versions), key=lambda v: [*map(int, v.split("."))])
        return f"<plugin><artifactId>{name}</artifactId><version>{newest}</version></plugin>"

    return f"""<project><modelVersion>4.0.0</modelVersion>
      <groupId>test</groupId><artifactId>app</artifactId><version>1</version>
      <properties><maven.compiler.release>17</maven.compiler.release></properties>
      <build><plugins>{plugin("maven-compiler-plugin")}{plugin("maven-resources-plugin")}</plugins>
      </build></project>"""


def write_project(box, client):
    """Returns a script that builds it from nothing but the lock file, and prints "tiny"."""
    node = {"package.json": '{"name": "app", "dependencies": {"tiny": "1.0.0"}}'}
    run_node = ">&2; node -r tiny -e ''; rm -rf node_modules"
    run_python = f">&2; {PYTHON} lib/tiny.py; rm -r lib"
    java = {
        "src/main/java/App.java": "class App { public static void main(String[] words) "
        '{ System.out.println("tiny"); } }'
    }
    if client == "maven":
        java["pom.xml"] = pom()
    projects = {
        "npm": (node, f"npm install --no-audit --fetch-retries=0 {run_node}"),
        "pnpm": (node, f"pnpm install --fetch-retries=0 {run_node}"),
        "yarn1": (node, f"yarn1 install --non-interactive {run_node}"),
        "yarn": (node, "yarn install >&2; yarn node -r tiny -e ''; rm -r .yarn .pnp.*"),
        "bun": (node, f"bun install {run_node}"),
        "pip": (
            {"requirements.txt": "tiny"},
            f"{PYTHON} -m pip install --retries 0 -t lib -r requirements.txt {run_python}",
        ),
        "uv": ({"uv.lock": ""}, f"uv pip install -p {PYTHON} --target lib tiny {run_python}"),
        "cargo": (
            {
                "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
                '[dependencies]\ntiny = "1"\n',
                "src/main.rs": 'fn main() { println!("{}", tiny::NAME); }',
            },
            "RUSTFLAGS='-C linker=cc' cargo run --config net.retry=0; rm -r target",
        ),
        "go": (
            {
                "go.mod": "module app\ngo 1.18\nrequire example.test/tiny v1.0.0\n",
                "main.go": 'package main\nimport "example.test/tiny"\n'
                "func main() { println(tiny.Name) }\n",
            },
            "go build -mod=mod -buildvcs=false; ./app 2>&1; rm app",
        ),
        "maven": (java, "mvn -B -q compile >&2; java -cp target/classes App; rm -r target"),
        "gradle": (
            {
                "build.gradle": "configurations { libs }\n"
                "dependencies { libs 'commons-io:commons-io:debian@jar' }\n"
                "task fetch { doLast { configurations.libs.resolve(); println 'tiny' } }\n"
            },
            "gradle -q --no-daemon fetch; rm -r .gradle",
        ),
    }
    files, script = projects[client]
    for name, text in files.items():
        box.write(name, text)
    return script


def readable_with(box, text, *flags):
    """The files with `text` that can be read inside, outside the system's programs."""
    places = f"{box.root} /run /tmp /proc/self/environ"
    found = box.run(f"grep -rlsaf - {places} || true", *flags, input=text.encode()).ok()
    return found.splitlines()
