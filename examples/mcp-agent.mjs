// An agent loop over MCP. Run it in a project: node mcp-agent.mjs
// It needs @modelcontextprotocol/sdk, and cordon on the PATH.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

// A script stands in for the model. A real one would get `tools` and `history`, and choose a call.
const script = [
  { name: "write_file", arguments: { path: "greet.sh", content: "echo helo\n" } },
  { name: "edit_file", arguments: { path: "greet.sh", old_text: "helo", new_text: "hello" } },
  { name: "run_command", arguments: { command: "sh greet.sh" } },
  { name: "show_changes", arguments: {} },
];
const model = async (tools, history) => script[history.length];

const client = new Client({ name: "example", version: "1" });
await client.connect(new StdioClientTransport({ command: "cordon", args: ["mcp"] }));
const { tools } = await client.listTools();
const history = [];
for (let call; (call = await model(tools, history)); ) {
  const { content } = await client.callTool(call);
  history.push({ call, content });
  console.log(`> ${call.name}\n${content[0].text}`);
}
await client.close();
