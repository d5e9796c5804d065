// A dev server in a sandbox, and a real browser at the address that `getHost` gives.
import assert from "node:assert/strict";
import test from "node:test";
import { Sandbox } from "e2b";
import { until } from "./support.mjs";

const { PLAYWRIGHT, CHROMIUM, PROJECT, E2B_API_URL, E2B_API_KEY } = process.env;
const { chromium } = await import(PLAYWRIGHT);

test("an edit reloads the page over its WebSocket, and the page cannot use the API", async (t) => {
  const sandbox = await Sandbox.create();
  const source = `${PROJECT}/src/main.js`;
  const edit = (title) => sandbox.files.write(source, `document.title = "${title}";`);
  await edit("first");
  let printed = "";
  await sandbox.commands.run("node node_modules/vite/bin/vite.js --port 5173", {
    background: true,
    cwd: PROJECT,
    timeoutMs: 0,
    onStdout: (text) => (printed += text),
  });
  await until(() => printed.includes("Local"));

  const args = ["--disable-gpu", "--disable-quic"];
  const browser = await chromium.launch({ executablePath: CHROMIUM, args });
  t.after(() => browser.close());
  const page = await browser.newPage();
  const logged = [];
  page.on("console", (message) => logged.push(message.text()));
  await page.goto(`http://${sandbox.getHost(5173)}`, { timeout: 0 });
  await until(() => logged.includes("[vite] connected."));
  assert.equal(await page.title(), "first");
  await edit("second");
  await page.waitForFunction('document.title === "second"', null, { timeout: 60_000 });

  const list = ([url, key]) => fetch(`${url}/sandboxes`, { headers: { "X-API-KEY": key } });
  assert.equal((await list([E2B_API_URL, E2B_API_KEY])).status, 200);
  await assert.rejects(page.evaluate(list, [E2B_API_URL, E2B_API_KEY]), /Failed to fetch/);
  await sandbox.kill();
});
