// The official client against a server that has one slot, and a long --mcp-idle.
import assert from "node:assert/strict";
import { connect } from "./mcp-client.mjs";
import { until } from "./support.mjs";

const run = async (client, command, more) =>
  (await client.use("run_command", { command, ...more })).content[0].text;

const [first, second] = [await connect("2025-11-25"), await connect("2025-11-25")];
await run(first, "echo kept >/tmp/note; touch first");
await run(first, "sleep 100", { background: true });
assert.match(await run(second, "true"), /--max-sandboxes/);
assert.match(await run(first, "cat /tmp/note"), /kept/);

await first.close(); // which sends no DELETE
await until(async () => (await run(second, "true")) === "Exit code 0.");
await second.close();
