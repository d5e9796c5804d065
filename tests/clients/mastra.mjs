// Mastra with its own E2B adapter. Without TEMPLATE, the adapter builds its default one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Agent } from "@mastra/core/agent";
import { Workspace } from "@mastra/core/workspace";
import { E2BCodeModeTransport, E2BSandbox } from "@mastra/e2b";
import { Sandbox } from "e2b";
import { everything } from "./support.mjs";

const options = { id: "job", template: process.env.TEMPLATE, env: { COLUMN: "2" } };
const sandbox = new E2BSandbox(options);

// Asks for one command, and then answers with what the tool returned.
const modelThatRuns = (command) => ({
  specificationVersion: "v2",
  provider: "test",
  modelId: "scripted",
  supportedUrls: {},
  async doGenerate({ prompt }) {
    const last = prompt.at(-1);
    const usage = { inputTokens: 0, outputTokens: 0, totalTokens: 0 };
    const toolName = "mastra_workspace_execute_command";
    const [finishReason, part] =
      last.role === "tool"
        ? ["stop", { type: "text", text: JSON.stringify(last.content[0].output) }]
        : ["tool-calls", { type: "tool-call", toolCallId: "1", toolName, input: JSON.stringify({ command }) }];
    return { finishReason, usage, content: [part], warnings: [] };
  },
});

test("an agent sums a column of an uploaded file", async () => {
  await sandbox.writeFiles([{ path: "data/sales.csv", content: "a,400\nb,20\nc,7\n" }]);
  const command = "awk -F, -v c=$COLUMN '{ s += $c } END { print \"sum=\" s }' data/sales.csv | tee sum";
  const workspace = new Workspace({ sandbox });
  const agent = new Agent({ id: "a", name: "a", instructions: "Add.", model: modelThatRuns(command), workspace });
  assert.match((await agent.generate("Sum the sales.")).text, /sum=427/);
});

test("a failure has its status, and a background process takes input", async () => {
  const failed = await sandbox.executeCommand("sh", ["-c", "echo bad >&2; exit 3"]);
  assert.equal(failed.exitCode, 3);
  assert.match(failed.stderr, /^bad\n/);
  const handle = await sandbox.processes.spawn("read word; echo got $word");
  assert.deepEqual((await sandbox.processes.list()).map(({ pid }) => pid), [handle.pid]);
  await handle.sendStdin("it\n");
  assert.equal((await handle.wait()).stdout, "got it\n");
});

test("code mode calls a tool of this program", { skip: !process.env.HAS_NODE }, async () => {
  const program = "const n: number = await external_double({ n: 21 }); return n;";
  const request = { sandbox, program, toolIds: ["double"], dispatch: async (_, { n }) => 2 * n, timeout: 200e3 };
  const { success, result } = await new E2BCodeModeTransport().run(request);
  assert.deepEqual([success, result], [true, 42]);
});

test("another program finds the stopped sandbox by its id, and one that has died is replaced", async () => {
  await sandbox.stop();
  const later = new E2BSandbox(options);
  assert.equal((await later.executeCommand("cat sum")).stdout, "sum=427\n");
  await Sandbox.kill(later.e2b.sandboxId);
  assert.equal((await later.executeCommand("test -e sum || echo new")).stdout, "new\n");
  await later.destroy();
  assert.deepEqual(await everything(Sandbox.list()), []);
});
