// The server allows api.test and other.test, and not git.test.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ALL_TRAFFIC, Sandbox } from "e2b";
import { output } from "./support.mjs";

// With the proxy variables and without.
async function reached(sandbox) {
  const each = (curl) =>
    output(sandbox, `for h in api other git; do ${curl} -sfo/dev/null $h.test && echo $h; done; :`);
  const proxied = await each("curl");
  assert.equal(await each("curl --noproxy '*'"), proxied);
  return proxied.trim().replace("\n", " ");
}

test("a client narrows the network, at the start and later", async () => {
  const sandbox = await Sandbox.create({ allowInternetAccess: false });
  assert.equal(await reached(sandbox), "");
  await sandbox.updateNetwork({});
  assert.equal(await reached(sandbox), "api other");
  await Sandbox.updateNetwork(sandbox.sandboxId, { denyOut: ["api.test"] });
  assert.equal(await reached(sandbox), "other");
  await sandbox.updateNetwork({ allowOut: ["api.test"], denyOut: [ALL_TRAFFIC] });
  assert.equal(await reached(sandbox), "api");
  assert.deepEqual((await sandbox.getInfo()).network.allowOut, ["api.test"]);

  const [fork] = await sandbox.fork();
  await sandbox.pause({ keepMemory: false });
  await sandbox.connect();
  assert.deepEqual([await reached(fork), await reached(sandbox)], ["api", "api"]);
});

test("and cannot widen it", async () => {
  const network = { allowOut: ["git.test"], denyOut: [ALL_TRAFFIC] };
  await assert.rejects(Sandbox.create({ network }), /403: git.test cannot be allowed/);
  const sandbox = await Sandbox.create();
  for (const allowOut of [["git.test"], ["*.test"], [ALL_TRAFFIC], ["@npm"]])
    await assert.rejects(sandbox.updateNetwork({ allowOut }), /40[03]/);
  assert.equal(await reached(sandbox), "api other");
});
