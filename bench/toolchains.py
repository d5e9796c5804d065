"""What a start pays for the user's toolchains, caches and registries."""

import os
from pathlib import Path

from harness import World, alternate, seconds, throwaway_world

MANAGERS = """.asdf .ghcup .goenv .jenv .local/pipx .local/share/fnm .local/share/mise .nodenv .nvm
    .local/share/uv/python .local/share/uv/tools .opam .pyenv .rbenv .rustup .rvm .sdkman .volta
    miniconda3 .cache/node/corepack .cache/ms-playwright/chromium-1""".split()
CACHES = {
    "npm": ".npm/_cacache",
    "pnpm": ".local/share/pnpm/store",
    "yarn": ".cache/yarn",
    "bun": ".bun/install/cache",
    "pip": ".cache/pip",
    "uv": ".cache/uv",
    "cargo": ".cargo/registry",
    "go": "go/pkg/mod",
    "maven": ".m2/repository",
    "gradle": ".gradle/caches/modules-2",
    "pre-commit": ".cache/pre-commit",
}
SETTINGS = {
    ".config/mise/config.toml": '[tools]\nnode = "20"\n',
    ".tool-versions": "nodejs 20\n",
    ".yarnrc.yml": "npmRegistryServer: https://mirror.example.test\n",
}


def make_home(world: World, name: str, directories: list[str], files: dict[str, str]) -> Path:
    home = world.root / name
    for directory in ["project", *directories]:
        (home / directory).mkdir(parents=True)
    for path, text in files.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
    return home


def start(world: World, home: Path, flags: list[str]) -> float:
    os.environ["HOME"] = str(home)
    os.chdir(home / "project")
    return seconds([world.cordon, "run", "--quiet", *flags, "--", "true"])


def main() -> None:
    with throwaway_world(ordinary=True) as world:
        empty = make_home(world, "empty", [], {})
        usual = make_home(world, "usual", [".nvm", ".pyenv", ".rustup", CACHES["npm"]], {})
        full = make_home(world, "full", [*MANAGERS, *CACHES.values()], SETTINGS)
        token = "registry=https://a.example.test/\n//a.example.test/:_authToken=made-up-token\n"
        private = make_home(world, "private", [], {".npmrc": token})
        cases: list[tuple[str, Path, list[str]]] = [
            ("an empty home, --allow @npm", empty, ["--allow", "@npm"]),
            ("three version managers", usual, []),
            ("the same, --cache npm --allow @npm", usual, ["--cache=npm", "--allow=@npm"]),
            (f"{len(MANAGERS)} toolchain directories", full, []),
            ("the same, and every cache", full, [f"--cache={tool}" for tool in CACHES]),
            ("--allow @npm with a token", private, ["--allow", "@npm"]),
        ]
        print("| home and flags | start | an empty home, no flags |\n|---|---|---|")
        for label, home, flags in cases:
            ours, plain = alternate(
                lambda: start(world, home, flags), lambda: start(world, empty, []), 60, 0.02
            )
            print(f"| {label} | {ours * 1000:.1f} ms | {plain * 1000:.1f} ms |")


if __name__ == "__main__":
    main()
