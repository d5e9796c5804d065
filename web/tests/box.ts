// A throwaway home and project for one test, and ways to act in them inside and outside.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";

interface World {
  root: string;
  program: string;
  chromium: string;
  uid: number;
  gid: number;
  env: Record<string, string>;
}

if (!process.env.CORDON_TEST_WORLD) throw new Error("run these through pytest: tests/e2e/test_page.py");
export const world = JSON.parse(process.env.CORDON_TEST_WORLD) as World;

/** A profile with hooks, so that a test can report turns as an agent does. */
const AGENT_PROFILE = `[agent]\nhooks = ['~/hook.json={"program":"$CORDON_HOOK_PROGRAM"}']\n`;
export const quoted = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`;
export const hook = (kind: string, input: object = {}) =>
  `printf %s ${quoted(JSON.stringify(input))} | "$(cut -d'"' -f4 ~/hook.json)" --hook ${kind}`;

/** A command that the agent reports, and then runs. */
export const reported = (command: string) =>
  `${hook("tool", { tool_input: { command } })}; { ${command}\n} || true`;
export const turn = (prompt: string, ...steps: string[]) =>
  [hook("prompt", { prompt }), ...steps, hook("stop")].join("\n");

export class Box {
  readonly home = mkdtempSync(join(world.root, "home-"));
  readonly project = join(this.home, "shop");
  private readonly started: ChildProcess[] = [];

  async setUp() {
    chownSync(this.home, world.uid, world.gid);
    const script = `mkdir -p shop .config/cordon/profiles; cp ../home/.gitconfig .; cat >.config/cordon/profiles/agent.toml`;
    await this.call(["sh", "-ec", script], AGENT_PROFILE, this.home);
  }

  async tearDown() {
    for (const child of this.started) child.kill();
    await this.cordon("stop", "--all", "--grace", "0");
  }

  start([program = "", ...rest]: string[], cwd = this.project) {
    const ids = world.uid === process.getuid?.() ? {} : { uid: world.uid, gid: world.gid };
    const env = { ...world.env, HOME: this.home, CORDON: world.program };
    const child = spawn(program, rest, { cwd, env, ...ids });
    this.started.push(child);
    return child;
  }

  /** Returns the output, and throws if the command fails. */
  async call(command: string[], input: string | Buffer = "", cwd?: string) {
    const child = this.start(command, cwd);
    child.stdin.on("error", () => undefined).end(input);
    const [out, err] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    if (child.exitCode !== 0)
      throw new Error(`${command.join(" ")}: status ${child.exitCode ?? "?"}\n${out}${err}`);
    return out;
  }

  cordon(...words: string[]) {
    return this.call([world.program, ...words]);
  }

  host(script: string, input?: string | Buffer) {
    return this.call(["sh", "-ec", script], input);
  }

  /** Runs a script in a sandbox that then stops. */
  run(name: string, script: string, input?: string | Buffer) {
    return this.call([world.program, "run", "--name", name, "--", "sh", "-ec", script], input);
  }

  create(name: string, ...flags: string[]) {
    return this.cordon("create", "--name", name, ...flags);
  }

  exec(name: string, script: string, input?: string | Buffer) {
    return this.call([world.program, "exec", name, "--", "sh", "-ec", script], input);
  }

  /** Starts a script that then stays, as an agent does. */
  keep(name: string, script: string) {
    return this.cordon("exec", name, "--detach", "--", "sh", "-c", `${script}; sleep 600`);
  }

  /** One turn of an agent, in a sandbox that was created with `--profile agent`. */
  turn(name: string, prompt: string, ...commands: string[]) {
    return this.exec(name, turn(prompt, ...commands.map(reported)));
  }

  initGit() {
    return this.host("git init -q -b main; git add -A; git commit -q --allow-empty -m first");
  }

  /** A file of the user's, or null. */
  read(path: string) {
    const file = join(this.project, path);
    return existsSync(file) ? readFileSync(file, "utf8") : null;
  }

  async changes(name: string) {
    return (await this.cordon("diff", name, "--name-status")).split("\n").filter(Boolean);
  }
}
