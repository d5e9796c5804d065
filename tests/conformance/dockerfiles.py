"""Projects in the shapes that real ones have, and the base images that they name."""

import gzip
import io
import json
import os
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

from builds import ACCOUNTS
from images import busybox, directory, file, link, tar
from test_running_images import with_libraries


def system_layer():
    plain = ["dev", "etc", "home", "opt", "proc", "run", "srv", "sys", "usr", "usr/bin", "var"]
    plain += ["usr/local", "usr/local/bin", "usr/sbin", "var/cache", "var/lib", "var/log"]
    tools = with_libraries("/usr/sbin/useradd", "/usr/sbin/groupadd", "/usr/bin/bash")
    replaced = {"etc/passwd", "etc/resolv.conf"}
    return tar(
        *map(directory, plain),
        directory("tmp", 0o1777),
        directory("root", 0o700),
        *(each for each in busybox() if each[0].name not in replaced),
        *ACCOUNTS,
        *(file(f"etc/{name}") for name in ("hosts", "hostname", "resolv.conf")),
        *tools,
    )


def host_layer(programs, trees, *extra):
    """The host's own programs, with their libraries."""
    trees = [Path(tree) for tree in trees if Path(tree).exists()]
    modules = [str(each) for tree in trees for each in tree.glob("lib-dynload/*.so")]
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", dereference=True) as archive:
        for tree in trees:
            for top, directories, names in os.walk(tree, followlinks=True):
                directories[:] = set(directories) - {
                    "test",
                    "docs",
                    "man",
                    "idlelib",
                    "tkinter",
                    "lib2to3",
                }
                for path in (Path(top, name) for name in names if not name.endswith(".a")):
                    if path.exists():
                        archive.add(path, str(path)[1:])
        for info, content in (*with_libraries(*programs, *modules), *extra):
            if info.name not in archive.getnames():
                archive.addfile(info, content and io.BytesIO(content))
    return output.getvalue()


def node_layer():
    node, npm = (os.path.realpath(shutil.which(name)) for name in ("node", "npm"))
    # Debian's Node and npm keep parts of themselves in shared directories.
    shared = ["/usr/share/nodejs"] if npm.startswith("/usr/share/") else [Path(npm).parents[1]]
    links = link("usr/local/bin/npm", npm), link("usr/local/bin/node", node)
    return host_layer([node], shared, *(each for each in links if "/" + each[0].name != node))


def python_layer():
    python = os.path.realpath("/usr/bin/python3")
    trees = [python.replace("/bin/", "/lib/"), "/usr/share/python-wheels"]
    return host_layer([python], trees, link("usr/bin/python3", Path(python).name))


def layers_of(base):
    extra = {"node": [node_layer], "python": [python_layer], "system": []}[base]
    return [make() for make in (system_layer, *extra)]


def wheel():
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, text in {
            "greet.py": "def main():\n    print('hello')\n",
            "greet-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
            "greet-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "greet-1.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
            "greet-1.dist-info/RECORD": "",
        }.items():
            archive.writestr(name, text)
    return output.getvalue()


def npm_package():
    manifest = json.dumps({"name": "greet", "version": "1.0.0", "bin": "cli.js"}).encode()
    script = b"#!/usr/bin/env node\nconsole.log('hello')\n"
    return gzip.compress(
        tar(file("package/package.json", manifest), file("package/cli.js", script))
    )


def docker_has_heredocs():
    asked = ["/usr/bin/docker", "version", "--format", "{{.Server.Version}}"]
    return int(subprocess.check_output(asked).split(b".")[0]) >= 23


# Each has its base, and its files: the content, (content, mode), or a Path for a symlink.
PROJECTS = {}

PROJECTS["node"] = "node", {
    "Dockerfile": """
ARG REGISTRY
FROM ${REGISTRY}/node:1 AS base
ENV npm_config_update_notifier=false NODE_DISABLE_COMPILE_CACHE=1
WORKDIR /usr/src/app

FROM base AS deps
COPY package*.json ./
COPY vendor vendor
RUN --mount=type=cache,target=/root/.npm npm install --offline --no-audit --no-fund

FROM deps AS build
COPY . .
RUN npm run build

FROM base
ENV NODE_ENV=production
RUN groupadd --gid 1000 node && useradd --uid 1000 --gid node --create-home node
COPY --from=deps --chown=node:node /usr/src/app/node_modules ./node_modules
COPY --from=build --chown=node:node /usr/src/app/dist ./dist
COPY package.json .
USER node
EXPOSE 3000
CMD ["node", "dist/out.js"]
""",
    ".dockerignore": "node_modules\n.git\n*.log\n",
    "package.json": json.dumps(
        {
            "name": "app",
            "scripts": {"build": "mkdir dist && greet > dist/out.js && ls > dist/files"},
            "dependencies": {"greet": "file:vendor/greet.tgz"},
        }
    ),
    "vendor/greet.tgz": npm_package(),
    "node_modules/stale/index.js": "",
    "debug.log": "",
}

PROJECTS["python"] = "python", {
    "Dockerfile": """
ARG REGISTRY
FROM ${REGISTRY}/python:1 as builder
ENV PYTHONDONTWRITEBYTECODE 1
ENV SOURCE_DATE_EPOCH=1 \\
    # No index is asked.
    PIP_NO_INDEX=1
RUN python3 -m venv /opt/venv
ENV PATH="/opt/venv/bin:$PATH"
RUN --mount=type=cache,target=/root/.cache/pip \\
    --mount=type=bind,source=requirements.txt,target=requirements.txt \\
    --mount=type=bind,source=wheels,target=/wheels \\
    pip install --no-compile --find-links /wheels -r requirements.txt \\
 && find /opt/venv -name __pycache__ -prune -exec rm -r {} +

FROM ${REGISTRY}/python:1
ARG UID=10001
RUN useradd --home-dir /nonexistent --no-create-home --no-log-init --uid "${UID}" appuser
COPY --from=builder /opt/venv /opt/venv
ENV PATH="/opt/venv/bin:$PATH" PYTHONDONTWRITEBYTECODE=1
WORKDIR /app
COPY --chown=appuser . .
USER appuser
RUN greet > /tmp/greeting
HEALTHCHECK --interval=30s --timeout=3s --retries=2 CMD python3 -c 'import app' || exit 1
ENTRYPOINT ["python3", "-m", "app"]
""",
    ".dockerignore": "**/__pycache__\n**/*.py[cod]\n.venv/\n",
    "requirements.txt": "greet==1\n",
    "wheels/greet-1-py3-none-any.whl": wheel(),
    "app/__main__.py": "print('app')\n",
    "app/__pycache__/main.pyc": "",
    "app/old.pyo": "",
}

PROJECTS["multi-stage"] = "system", {
    "Dockerfile": """
ARG REGISTRY
ARG FLAVOUR=release
FROM --platform=$BUILDPLATFORM ${REGISTRY}/system:1 AS toolchain
ONBUILD COPY VERSION /etc/
WORKDIR /src

FROM toolchain AS release
ARG TARGETOS
ARG TARGETARCH
ARG NAME=server
COPY cmd/ cmd/
RUN mkdir -p /out/etc && cat cmd/*.sh /etc/VERSION > /out/$NAME-${TARGETOS}-${TARGETARCH} \\
 && chmod 555 /out/$NAME-* && ln -s $NAME-$TARGETOS-$TARGETARCH /out/$NAME \\
 && ln /out/$NAME-* /out/etc/same

FROM toolchain AS debug
RUN false

FROM ${FLAVOUR} AS chosen

FROM scratch
COPY --from=chosen /out/ /
COPY --from=0 /etc/passwd /etc/group /etc/
COPY --from=chosen /out/server /usr/local/bin/resolved
LABEL org.opencontainers.image.title="A server" version=${FLAVOUR:-none}
USER 65532:65532
STOPSIGNAL SIGINT
ENTRYPOINT ["/server"]
CMD ["--help"]
""",
    "VERSION": "1\n",
    "cmd/a.sh": "a\n",
    "cmd/b.sh": "b\n",
}

PROJECTS["non-root"] = "system", {
    "Dockerfile": """
ARG REGISTRY
FROM ${REGISTRY}/system:1
SHELL ["/usr/bin/bash", "-o", "pipefail", "-c"]
ARG USERNAME=dev
ARG USER_UID=1000
ARG USER_GID=$USER_UID
RUN groupadd --gid $USER_GID $USERNAME \\
    && useradd --uid $USER_UID --gid $USER_GID -G staff -m $USERNAME \\
    && mkdir -p /var/lib/data /srv/shared && chown -R $USERNAME:staff /var/lib/data \\
    && chmod 2775 /var/lib/data && chmod 1777 /srv/shared \\
    && echo x > /usr/local/bin/helper && chmod 4711 /usr/local/bin/helper \\
    && echo x > /etc/locked && chmod 0 /etc/locked && rm -r /opt /usr/bin/vi
COPY --chmod=755 entrypoint.sh /usr/local/bin/
COPY --chown=$USERNAME:$USERNAME config/ /home/$USERNAME/.config/tool/
COPY --chown=33 config/private /srv/www/
ADD release.tar.gz /usr/local/
USER $USERNAME
WORKDIR /home/$USERNAME
RUN mkdir work && id -u > work/id && echo "$HOME" > work/home && umask > /srv/shared/umask
USER root
RUN chown builder:staff work/id && [[ -O /etc/locked ]]
USER $USERNAME
VOLUME /var/lib/data
EXPOSE 8080 5353/udp
ENTRYPOINT entrypoint.sh "$@"
""",
    "entrypoint.sh": "#!/bin/sh\n",
    "config/private": ("x", 0o600),
    "config/deep/run": ("x", 0o750),
    "config/link": Path("../../elsewhere"),
    "release.tar.gz": gzip.compress(
        tar(file("bin/tool", b"x", mode=0o755, uid=7, gid=8), directory("share", 0o750))
    ),
}

PROJECTS["dockerignore"] = "system", {
    "Dockerfile": """
ARG REGISTRY
FROM ${REGISTRY}/system:1
WORKDIR /app
COPY . all
COPY *.md src/*/ matched/
COPY ["with space", "alias", "/bin/"]
COPY src/keep.txt renamed
COPY src/lib ../srv
""",
    ".dockerignore": "# note\n*.md\n!README*.md\nREADME-secret.md\n/build\n**/*.tmp\ndocs\n"
    "!docs/a/keep\nsrc/?.txt\nlogs/**\nDockerfile\n",
    "alias": Path("src/keep.txt"),
    **dict.fromkeys(["A.md", "README.md", "README-secret.md", "with space", "build/x"], "x"),
    **dict.fromkeys(["src/keep.txt", "src/c.txt", "src/B.md", "src/build/x", "logs/a/b"], "x"),
    **dict.fromkeys(["src/lib/a.tmp", "src/lib/a", "docs/a/keep", "docs/a/x", "docs/b/x"], "x"),
}

# Docker before 23 has no here-documents, and builds the second file instead.
PROJECTS["heredocs"] = "system", {
    "Dockerfile": """
ARG REGISTRY
FROM ${REGISTRY}/system:1
ARG PORT=80
COPY <<EOF /etc/app.conf
listen "$PORT"; \\$host
EOF
COPY --chmod=755 <<-"EOF" /usr/local/bin/start
\techo $PORT
\tEOF
RUN <<EOF
set -e
# a comment
mkdir /app
start > /app/port
EOF
RUN <<EOF
#!/usr/bin/bash
echo {1..3} > /app/bash
EOF
RUN cat <<A > /app/a && cat <<'B' > /app/b
$PORT
A
$PORT
B
""",
    "Dockerfile.plain": """
ARG REGISTRY
FROM ${REGISTRY}/system:1
RUN echo 'listen "80"; $host' > /etc/app.conf && cd /usr/local/bin \\
 && echo 'echo $PORT' > start && chmod 755 start && mkdir /app && cd /app \\
 && echo 80 > port && echo 1 2 3 > bash && echo 80 > a && echo '$PORT' > b
""",
}
