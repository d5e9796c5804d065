// Variables in each language, and the languages that need no Jupyter kernel.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";
import { output, until } from "./support.mjs";

const sandbox = await Sandbox.create({ envs: { KEPT: "the sandbox's" } });
after(() => sandbox.kill());
const run = (language, code, options) =>
  sandbox.runCode(code, { language, timeoutMs: 200e3, requestTimeoutMs: 200e3, ...options });
const printed = async (...request) => (await run(...request)).logs.stdout.join("");

// Interrupts the code once it has made the file `begun`.
async function interrupt(language, code, envs) {
  const stop = new AbortController();
  const headers = {
    "E2b-Sandbox-Id": sandbox.sandboxId,
    "X-Access-Token": sandbox.envdAccessToken,
  };
  const body = JSON.stringify({ language, code, env_vars: envs });
  const request = { method: "POST", headers, body, signal: stop.signal };
  const reply = await fetch(`${process.env.E2B_SANDBOX_URL}/execute`, request);
  await until(() => sandbox.files.exists("begun"));
  assert.equal(reply.status, 200);
  stop.abort();
  await sandbox.files.remove("begun");
}

const SHOW = 'printf "%s|%s" "$KEPT" "${ONCE-unset}"';
const SHELLS = {
  python: (line) => `import os; _ = os.system(${JSON.stringify(line)})`,
  js: (line) => `void require("child_process").execSync(${JSON.stringify(line)}, { stdio: "inherit" })`,
  ts: (line) => `void require("child_process").execSync(${JSON.stringify(line)} as string, { stdio: "inherit" })`,
  bash: (line) => `sh -c '${line}'`,
  r: (line) => `invisible(system(${JSON.stringify(line)}))`,
};
async function variables(language, envs) {
  assert.equal((await run(language, SHELLS[language](`${SHOW} >seen`), { envs })).error, undefined);
  return sandbox.files.read("seen");
}

test("the default contexts are listed before they are used, and are the ones that run code", async () => {
  const contexts = await sandbox.listCodeContexts();
  assert.deepEqual(contexts.map(({ language }) => language), ["python", "javascript"]);
  await run("js", "const first = 1");
  assert.equal((await sandbox.runCode("first", { context: contexts[1] })).text, "1");
});

for (const language of Object.keys(SHELLS)) {
  test(`${language} has the sandbox's variables, and an execution's only during it`, async () => {
    const awkward = "a'b\"c\\ $(d) `e` {f}\né😀";
    assert.equal(await variables(language, { KEPT: awkward, ONCE: "" }), `${awkward}|`);
    assert.equal(await variables(language), "the sandbox's|unset");
  });
}

test("variables are restored after an error and an interrupt, to what the code had set", async () => {
  await run("python", "import os, time; os.environ['KEPT'] = 'own'");
  const envs = { KEPT: "secret", ONCE: "secret" };
  assert.equal((await run("python", "1 / 0", { envs })).error.name, "ZeroDivisionError");
  await interrupt("python", "open('begun', 'w').close(); time.sleep(100)", envs);
  assert.equal(await variables("python"), "own|unset");
});

test("a name that bash cannot have is an error, and the code does not run", async () => {
  const { error, logs } = await run("bash", "echo ran", { envs: { "a-b": "1" } });
  assert.deepEqual([error.name, logs.stdout], ["ValueError", []]);
});

test("JavaScript imports, awaits, declares again, and survives errors and interrupts", async () => {
  const code = `
    import path, { join as glue } from "node:path"; import * as os from "node:os"
    const text = "import('x')"; // import("y")
    console.log(glue("a", path.sep, "b"), text, (await import("node:os")).EOL === os.EOL)`;
  assert.equal(await printed("js", code), "a/b import('x') true\n");
  assert.equal((await run("js", "const text = await Promise.resolve('new'); text")).text, "new");
  const { error } = await run("js", "null.x");
  assert.equal(error.name, "TypeError");
  await interrupt("js", "require('fs').writeFileSync('begun', ''); for (;;);");
  assert.equal((await run("js", "text")).text, "new");
  const ended = (await run("js", "process.exit(3)")).error;
  assert.deepEqual([ended.name, ended.traceback.endsWith("exited with 3\n")], ["ContextEnded", true]);
});

test("bash keeps its state, and a status is an error", async () => {
  const { error } = await run("bash", "word=kept; greet() { echo $word; }; (exit 4)");
  assert.deepEqual([error.name, error.value], ["ExitStatus", "4"]);
  await interrupt("bash", "while :; do touch begun; sleep 100; done");
  assert.equal(await printed("bash", "greet"), "kept\n");
});

test("a kernel ends with its context", async () => {
  const context = await sandbox.createCodeContext({ language: "r", requestTimeoutMs: 200e3 });
  const pid = (await sandbox.runCode("cat(Sys.getpid())", { context })).logs.stdout.join("");
  const state = () => output(sandbox, `test -e /proc/${Number(pid)} && echo alive || echo gone`);
  assert.equal(await state(), "alive\n");
  await sandbox.removeCodeContext(context);
  await until(async () => (await state()) === "gone\n");
});
