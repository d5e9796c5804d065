"""What a warm start pays for a dev container, and for an agent that is brought into an image."""

import json
import os
import shutil
from pathlib import Path

from harness import World, alternate, note, seconds, throwaway_world


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def import_busybox(world: World) -> None:
    root = world.root / "busybox"
    (root / "bin").mkdir(parents=True)
    for name in ("sh", "true"):
        shutil.copy("/bin/busybox", root / "bin" / name)
    world.command("image", "import", str(root), "base")


def compare(world: World, name: str, flags: list[str], peer: str, peer_flags: list[str]) -> None:
    ours, plain = (
        [world.cordon, "run", "--quiet", *each, "--", "true"] for each in (flags, peer_flags)
    )
    seconds(ours)
    first, second = alternate(lambda: seconds(ours), lambda: seconds(plain), 60, 0.02)
    note(name, f"{first * 1000:.1f} ms; {peer} {second * 1000:.1f} ms", first / second, "x")


def main() -> None:
    with throwaway_world(ordinary=True) as world:
        import_busybox(world)
        project = world.project("project")
        os.chdir(project)
        write(project / ".devcontainer/Dockerfile", "FROM base\nRUN true\n")
        settings = {"build": {"dockerfile": "Dockerfile"}, "postCreateCommand": "true"}
        write(project / ".devcontainer/devcontainer.json", json.dumps(settings))
        image = ["--image=base", "--name=plain"]
        compare(world, "a dev container's second start", ["--devcontainer"], "an image", image)

        tools = world.root / "tools"
        script = write(tools / "lib/node_modules/helper/cli.js", "#!/usr/bin/env node\n")
        (tools / "bin").mkdir()
        (tools / "bin/helper").symlink_to(script)
        os.environ["PATH"] = f"{tools}/bin:{os.environ['PATH']}"
        agent = ["--image=base", "--name=agent", "--agent-command=helper"]
        compare(world, "a start with an agent and its Node", agent, "an image", image)


if __name__ == "__main__":
    main()
