// A client of the official SDK: its first release for a version with sessions, or else its second.
import assert from "node:assert/strict";

const load = async (...names) => Object.assign({}, ...(await Promise.all(names.map((name) => import(name)))));

// Over stdio if there is a command, and else over HTTP. `use` calls a tool.
export async function connect(version, [command, ...args] = []) {
  const isStateless = version === "2026-07-28";
  const first = "@modelcontextprotocol/sdk/client";
  const sdk = await (isStateless
    ? load("@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio")
    : load(`${first}/index.js`, `${first}/stdio.js`, `${first}/streamableHttp.js`));
  const requestInit = { headers: { Authorization: `Bearer ${process.env.E2B_API_KEY}` } };
  const transport = command
    ? new sdk.StdioClientTransport({ command, args, env: process.env })
    : new sdk.StreamableHTTPClientTransport(new URL("/mcp", process.env.E2B_API_URL), { requestInit });
  const client = new sdk.Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
  await client.connect(transport);
  if (isStateless) assert.equal(client.getNegotiatedProtocolVersion(), version);
  client.use = (name, given, options) =>
    client.callTool({ name, arguments: given }, ...(isStateless ? [options] : [undefined, options]));
  return client;
}
