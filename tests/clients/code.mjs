import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";

const sandbox = await Sandbox.create();
const run = (code, options) => sandbox.runCode(code, options);
after(() => sandbox.kill());

test("it is a Jupyter kernel where the sandbox has one", async () => {
  const { text } = await run("import sys; 'ipykernel.kernelapp' in sys.modules");
  assert.equal(text, process.env.HAS_JUPYTER);
});

test("state, output, variables and errors", async () => {
  const first = await run("import os, sys; x = 20; print('é'); print('e', file=sys.stderr)");
  assert.deepEqual([first.logs.stdout.join(""), first.logs.stderr.join("")], ["é\n", "e\n"]);
  const second = await run("x + int(os.environ['A'])", { envs: { A: "22" } });
  assert.deepEqual([second.text, second.executionCount], ["42", first.executionCount + 1]);
  const { error } = await run("os.environ['A']");
  assert.deepEqual([error.name, error.value], ["KeyError", "'A'"]);
  assert.match(error.traceback, /os.environ\['A'\]/);
  assert.equal((await run("print('y' * 3_000_000, end='')")).logs.stdout.join("").length, 3e6);
});

test("rich results", async () => {
  const page = await run("class P:\n  def _repr_html_(self): return '<b>p</b>'\nP()");
  assert.equal(page.results[0].html, "<b>p</b>");
  const code = "import matplotlib.pyplot as plt; plt.plot([1, 3]); plt.show()";
  const plot = await run(code, { timeoutMs: 200e3 });
  assert.equal(Buffer.from(plot.results[0].png, "base64").toString("latin1", 1, 4), "PNG");
});

test("a timeout interrupts the code, and a death is told", async () => {
  await run("kept = 1");
  await assert.rejects(run("import time; time.sleep(100)", { timeoutMs: 1500 }), /timed out/);
  assert.equal((await run("kept")).text, "1");
  assert.equal((await run("import os; os._exit(1)")).error.name, "ContextEnded");
  assert.equal((await run("kept")).error.name, "NameError");
});

test("contexts: create, list, restart and remove", async () => {
  const context = await sandbox.createCodeContext({ cwd: "/tmp" });
  assert.equal((await run("import os; own = os.getcwd(); own", { context })).text, "/tmp");
  assert.equal((await run("own")).error.name, "NameError");
  assert.deepEqual((await sandbox.listCodeContexts()).at(-1), context);
  await sandbox.restartCodeContext(context);
  assert.equal((await run("own", { context })).error.name, "NameError");
  await sandbox.removeCodeContext(context);
  const untimed = { requestTimeoutMs: 0 }; // after a refusal, the SDK's timer would keep Node alive
  await assert.rejects(run("1", { context, ...untimed }), { name: "NotFoundError" });
  await assert.rejects(run("1", { language: "java", ...untimed }), /no Jupyter kernel for java/);
});
