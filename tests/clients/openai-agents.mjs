// The OpenAI Agents SDK with its own E2B adapter. Only the model is scripted.
import assert from "node:assert/strict";
import { once } from "node:events";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { run, setTracingDisabled } from "@openai/agents";
import { Manifest, SandboxAgent, filesystem, shell } from "@openai/agents/sandbox";
import { ScriptedModel, assistantMessage, functionCall } from "@openai/agents/testing";
import { E2BSandboxClient } from "@openai/agents-extensions/sandbox/e2b";
import { Sandbox } from "e2b";
import { everything, until } from "./support.mjs";

setTracingDisabled(true);
const manifest = () =>
  new Manifest({
    environment: { EXPECTED: "5" },
    entries: {
      "src/add.sh": { type: "file", content: "echo $(($1 - $2))\n" },
      "check.sh": { type: "file", content: 'test "$(sh src/add.sh 2 3)" = "$EXPECTED" && echo passed\n' },
    },
  });
const PATCH = { type: "update_file", path: "src/add.sh", diff: "@@\n-echo $(($1 - $2))\n+echo $(($1 + $2))\n" };

test("an agent finds a failing check, patches the code, and sees it pass", async () => {
  const check = (callId) => [functionCall("exec_command", { cmd: "sh check.sh" }, { callId })];
  const patch = [{ type: "apply_patch_call", callId: "patch", status: "completed", operation: PATCH }];
  const agent = new SandboxAgent({
    name: "fixer",
    model: new ScriptedModel([check("before"), patch, check("after"), [assistantMessage("fixed")]]),
    defaultManifest: manifest(),
    capabilities: [shell(), filesystem()],
  });
  const result = await run(agent, "Fix it.", { sandbox: { client: new E2BSandboxClient() } });
  const outputs = result.newItems.filter(({ type }) => type === "tool_call_output_item");
  assert.match(outputs[0].output, /exited with code 1/);
  assert.match(outputs[2].output, /exited with code 0[^]*passed/);
  assert.deepEqual(await everything(Sandbox.list()), []);
});

test("a terminal takes input", async () => {
  const session = await new E2BSandboxClient().create(manifest());
  let screen = await session.execCommand({ cmd: "read n; echo got-$((n * 2))", tty: true, yieldTimeMs: 0 });
  const sessionId = Number(/session ID (\d+)/.exec(screen)[1]);
  screen += await session.writeStdin({ sessionId, chars: "21\n", yieldTimeMs: 0 });
  await until(async () => /got-42/.test(screen) || /got-42/.test((screen += await session.writeStdin({ sessionId }))));
  await session.close();
});

test("a command runs as the user that is named, or not at all", async () => {
  const session = await new E2BSandboxClient().create(manifest());
  assert.match(await session.execCommand({ cmd: "echo is-$(whoami)", runAs: "user" }), /is-user/);
  await assert.rejects(session.execCommand({ cmd: "true", runAs: "nosuch" }), /no user nosuch/);
  await session.close();
});

test("an exposed port leads to a server in the workspace", async () => {
  const session = await new E2BSandboxClient({ exposedPorts: [8080] }).create(manifest());
  await session.execCommand({ cmd: "busybox httpd -p 127.0.0.1:8080 >/dev/null 2>&1" });
  const { host, port } = await session.resolveExposedPort(8080);
  // Node, unlike a browser, does not resolve the names under localhost.
  const request = get({ host: "127.0.0.1", port, path: "/src/add.sh", headers: { Host: `${host}:${port}` } });
  assert.equal(await text((await once(request, "response"))[0]), "echo $(($1 - $2))\n");
  await session.close();
});

test("a session is paused, stored as JSON, and resumed", async () => {
  const client = new E2BSandboxClient({ pauseOnExit: true });
  const session = await client.create(manifest());
  await session.execCommand({ cmd: "echo before-pause >note" });
  const stored = JSON.stringify(await client.serializeSessionState(session.state));
  await session.close();
  const { sandboxId } = session.state;
  assert.equal((await Sandbox.getInfo(sandboxId)).state, "paused");
  const resumed = await client.resume(await client.deserializeSessionState(JSON.parse(stored)));
  assert.match(await resumed.execCommand({ cmd: "cat note" }), /before-pause/);
  assert.ok(await Sandbox.kill(sandboxId));
});

for (const workspacePersistence of ["tar", "snapshot"]) {
  test(`a workspace moves to another sandbox as a ${workspacePersistence}`, async () => {
    const client = new E2BSandboxClient({ workspacePersistence });
    const [first, second] = [await client.create(manifest()), await client.create(manifest())];
    await first.execCommand({ cmd: "echo carried >note" });
    await second.hydrateWorkspace(await first.persistWorkspace());
    await first.close();
    assert.match(await second.execCommand({ cmd: "cat note" }), /carried/);
    await second.close();
  });
}
