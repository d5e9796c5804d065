"""What turns cost an agent, and how long a listing of many sandboxes takes."""

import json
import os
import statistics
import subprocess

from harness import World, note, report, seconds
from tree import each_project, fresh_state, small_source

ROUNDS = 11
SANDBOXES = 200
# Each turn rewrites 20 files. The tool follows the prompt at once, as if the model took no time,
# so the whole checkpoint counts. A user's next prompt comes `pause` seconds after the last turn.
AGENT = """
import json, os, subprocess, sys, time
rounds, pause, stops = json.loads(sys.argv[1])
names = subprocess.check_output(["git", "ls-files"], text=True).splitlines()
names = [name for name in names if not os.path.islink(name)]
def hook(kind):
    start = time.perf_counter()
    text = json.dumps({"prompt": "go", "tool_input": {"command": "edit"}})
    subprocess.run(["/run/cordon/cordon-guest", "--hook", kind], input=text.encode(), check=True)
    return time.perf_counter() - start
time.sleep(3)
delays = []
for number in range(rounds):
    delay = hook("prompt") + hook("tool")
    for name in names[number :: len(names) // 20]:
        with open(name, "a") as file:
            file.write(f"{number}\\n")
    delays.append(delay + (hook("stop") if stops else 0))
    time.sleep(pause)
print(json.dumps(delays))
"""


def hook_delays(world: World, name: str, stops: bool) -> list[float]:
    command = [world.cordon, "run", "--quiet", "--name", name, "--hooks", "~/.hook=", "--"]
    command += ["python3", "-c", AGENT, json.dumps([ROUNDS, 0.4, stops])]
    delays: list[float] = json.loads(subprocess.check_output(command))
    turns = json.loads(subprocess.check_output([world.cordon, "history", name, "--json"]))["turns"]
    if [turn["file_count"] >= 18 and turn["checkpoint"] for turn in turns] != [True] * ROUNDS:
        raise RuntimeError("the turns were not recorded")
    return [delay * 1000 for delay in delays]


def turn_delay(world: World) -> None:
    for label, _ in each_project(world):
        delays = hook_delays(world, "agent", True)
        figures = f"worst of {ROUNDS}; median {statistics.median(delays):.1f} ms"
        report(f"a turn's delay, {label}", figures, max(delays), " ms", 50, at_most=True)
        delays = hook_delays(world, "agent-2", False)
        figures = f"worst of {ROUNDS}; median {statistics.median(delays):.1f} ms"
        note(f"after an interrupted turn, {label}", figures, max(delays), " ms")


def listing(world: World) -> None:
    with fresh_state(world, small_source(world)):
        for number in range(SANDBOXES):
            edit = f"for name in d0/d0/f1*; do echo {number} >> $name; done"
            world.command("run", "--name", f"s{number}", "--", "sh", "-c", edit)
        for number in range(10):
            world.command("create", "--name", f"s{number}")
        os.sync()
        try:
            first = seconds([world.cordon, "ls"])
            later = statistics.median(seconds([world.cordon, "ls"]) for _ in range(9))
        finally:
            for number in range(10):
                world.command("stop", f"s{number}")
        figures = f"10 of them running; the first took {first * 1000:.0f} ms"
        report(f"ls of {SANDBOXES} sandboxes", figures, later * 1000, " ms", 300, at_most=True)


BENCHMARKS = [turn_delay, listing]
