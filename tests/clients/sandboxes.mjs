import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, Secret, Volume } from "e2b";
import { everything, output, until } from "./support.mjs";

test("create, getInfo, isRunning, connect and kill", async () => {
  const sandbox = await Sandbox.create({ envs: { A: "1" }, metadata: { k: "v" }, timeoutMs: 90e3 });
  const info = await sandbox.getInfo();
  assert.deepEqual([info.state, info.templateId, info.metadata], ["running", "base", { k: "v" }]);
  assert.ok(info.endAt - info.startedAt >= 90e3 && info.memoryMB > 0 && info.cpuCount > 0);
  assert.deepEqual(await Sandbox.getFullInfo(sandbox.sandboxId), info);
  const again = await Sandbox.connect(sandbox.sandboxId);
  assert.equal(await output(again, "echo $A; cd /home/user; test . -ef ~"), "1\n");
  assert.deepEqual([await again.isRunning(), await again.kill()], [true, true]);
  assert.deepEqual([await sandbox.isRunning(), await sandbox.kill()], [false, false]);
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), /not found/);
  await assert.rejects(sandbox.commands.run("true"), /not running/);
});

test("list, with filters and pages", async () => {
  const all = [];
  for (const n of "123") all.push(await Sandbox.create({ metadata: { "a b": "x&y=%", n } }));
  await all[1].pause();
  const numbers = async (options) =>
    (await everything(Sandbox.list(options))).map((each) => each.metadata.n).join("");
  const metadata = { "a b": "x&y=%" };
  assert.equal(await numbers({ query: { metadata }, limit: 2 }), "321");
  assert.equal(await numbers({ query: { metadata }, limit: 1, order: "asc" }), "123");
  assert.equal(await numbers({ query: { metadata, state: ["paused"] } }), "2");
  assert.equal(await numbers({ query: { metadata: { n: "3" }, template: "base" } }), "3");
  assert.equal(await numbers({ query: { startedAfter: new Date(Date.now() + 9e3) } }), "");
  for (const each of all) await Sandbox.kill(each.sandboxId);
});

test("setTimeout ends a sandbox, or pauses it", async () => {
  const ending = await Sandbox.create();
  const pausing = await Sandbox.create({ lifecycle: { onTimeout: "pause", autoResume: true } });
  await pausing.files.write("/tmp/note", "kept");
  await ending.setTimeout(1000);
  await Sandbox.setTimeout(pausing.sandboxId, 1000);
  await until(async () => !(await ending.isRunning()));
  await until(async () => (await pausing.getInfo()).state === "paused");
  assert.equal(await pausing.files.read("/tmp/note"), "kept");
  await pausing.kill();
});

test("pause stops the processes, and connect continues them", async () => {
  const sandbox = await Sandbox.create();
  const script = "while :; do date +%s%N >> ticks; sleep 0.05; done";
  const ticker = await sandbox.commands.run(script, { background: true });
  await until(() => sandbox.files.exists("ticks"));
  assert.deepEqual([await sandbox.pause(), await sandbox.betaPause()], [true, false]);
  const paused = BigInt(Date.now() + 200) * 1_000_000n;
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(sandbox.files.read("ticks"), /paused/);
  await new Promise((done) => setTimeout(done, 1000));
  const resumed = BigInt(Date.now()) * 1_000_000n;
  await sandbox.connect();
  const ticks = async () => (await sandbox.files.read("ticks")).trim().split("\n").map(BigInt);
  await until(async () => (await ticks()).at(-1) > resumed);
  assert.deepEqual((await ticks()).filter((each) => each > paused && each < resumed), []);
  assert.deepEqual((await sandbox.commands.list()).map((each) => each.pid), [ticker.pid]);

  await sandbox.pause({ keepMemory: false });
  await sandbox.connect();
  assert.deepEqual([await sandbox.commands.list(), await sandbox.files.exists("ticks")], [[], true]);
  await sandbox.kill();
});

test("fork and snapshots copy the files, and leave the source running", async () => {
  const sandbox = await Sandbox.create({ envs: { A: "1", P: process.env.PROJECT } });
  await output(sandbox, "echo home > note; echo staged > $P/a.txt; touch /tmp/own");
  const sleeper = await sandbox.commands.run("sleep 100", { background: true });
  const forks = await sandbox.fork({ count: 2 });
  const snapshot = await sandbox.createSnapshot({ name: "ready" });
  await output(forks[0], "echo fork > note");
  await output(sandbox, `echo later > note; test -e /tmp/own; kill -0 ${sleeper.pid}`);
  assert.equal(await output(forks[1], "cat note $P/a.txt; echo $A"), "home\nstaged\n1\n");
  assert.deepEqual(await everything(sandbox.listSnapshots()), [snapshot]);
  assert.deepEqual(await everything(forks[0].listSnapshots()), []);
  await sandbox.kill();
  for (const name of [snapshot.snapshotId, "ready"]) {
    const restored = await Sandbox.create(name);
    assert.equal(await output(restored, `cat note ${process.env.PROJECT}/a.txt`), "home\nstaged\n");
    await restored.kill();
  }
  assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), false);
  assert.deepEqual(await everything(Sandbox.listSnapshots()), []);
  for (const each of forks) await each.kill();
});

test("getMetrics", async () => {
  const sandbox = await Sandbox.create();
  await sandbox.commands.run("timeout 60 sh -c 'while :; do :; done'", { background: true });
  await until(async () => (await sandbox.getMetrics()).at(-1).cpuUsedPct > 0);
  const now = (await Sandbox.getMetrics(sandbox.sandboxId)).at(-1);
  assert.ok(now.memUsed > 0 && now.memUsed < now.memTotal && now.diskUsed < now.diskTotal);
  assert.deepEqual(await sandbox.getMetrics({ end: new Date(Date.now() - 60e3) }), []);
  await sandbox.kill();
});

test("the option mcp needs a gateway in the template, and leaves no sandbox without one", async () => {
  const options = { mcp: { github: {} }, metadata: { for: "mcp" } };
  await assert.rejects(Sandbox.create(options), /'mcp-gateway'/);
  await assert.rejects(Sandbox.create("base", options), /Failed to start MCP gateway|root/);
  assert.deepEqual(await everything(Sandbox.list({ query: { metadata: options.metadata } })), []);
});

test("a template is one that the server offers", async () => {
  const sandbox = await Sandbox.create("marked");
  assert.equal(await output(sandbox, "echo $MARK"), "profile\n");
  await sandbox.kill();
  await assert.rejects(Sandbox.create("codex"), /no template or snapshot 'codex'/);
});

test("what is not supported says so", async () => {
  const rules = { "api.test": [{ transform: { headers: { a: "b" } } }] };
  for (const call of [
    () => Sandbox.create({ volumeMounts: { "/data": "volume" } }),
    () => Sandbox.create({ iam: { tokens: { a: { audience: "b", tokenType: "c" } } } }),
    () => Sandbox.create({ network: { rules } }),
    () => Sandbox.create({ network: { egressProxy: { address: "127.0.0.1:1" } } }),
    () => Volume.create("volume"),
    () => Volume.list(),
    () => Secret.create("name", "made-up"),
  ])
    await assert.rejects(call, /Cordon does not support/, String(call));
  const sandbox = await Sandbox.create();
  await assert.rejects(sandbox.commands.run("id", { user: "daemon" }), /cannot act as the user daemon/);
  await assert.rejects(sandbox.files.read("/etc/passwd", { user: "daemon" }), /cannot act as the user daemon/);
  await assert.rejects(sandbox.getMcpToken());
  await sandbox.kill();
});
