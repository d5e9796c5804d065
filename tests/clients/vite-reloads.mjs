// Starts Vite's dev server and acts as its browser. Prints what the page's module says at first,
// and again at each reload. Each line of input is a shell command to run beside the server.
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

const [port] = process.argv.slice(2);
const origin = `127.0.0.1:${port}`;
const flags = ["--host", "127.0.0.1", "--port", port, "--strictPort"];
const vite = spawn("node", ["node_modules/vite/bin/vite.js", ...flags], {
  stdio: ["ignore", "pipe", "inherit"],
});
vite.on("exit", () => process.exit(1));
process.on("exit", () => vite.kill());
setTimeout(() => process.exit(2), Number(process.env.TIMEOUT) * 1000);
await new Promise((ready) => vite.stdout.on("data", (text) => /Local/.test(text) && ready()));

async function get(path) {
  const reply = await fetch(`http://${origin}${path}`);
  if (!reply.ok) throw new Error(`${path}: ${reply.status}`);
  return reply.text();
}

let shown;
async function load() {
  const code = await get("/src/main.js");
  const word = code.match(/word = "(\w+)"/)?.[1];
  if (!word || word === shown) return;
  shown = word;
  const bundled = await get(code.match(/"(\/node_modules\/\.vite\/deps\/[^"]+)"/)[1]);
  // Vite's watcher drops a change that comes within 50 ms of the last one.
  await new Promise((done) => setTimeout(done, 200));
  console.log(word, bundled.match(/tiny \d/)[0]);
}

const socket = new WebSocket(`ws://${origin}`, "vite-hmr");
await once(socket, "message");
socket.onmessage = ({ data }) => JSON.parse(data).type === "full-reload" && load();
await load();
for await (const command of createInterface(process.stdin)) execSync(command);
// Vite writes to its cache as it ends, and a test may compare the files next.
vite.removeAllListeners("exit").kill();
await once(vite, "exit");
process.exit();
