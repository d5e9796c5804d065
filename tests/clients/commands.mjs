import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Sandbox } from "e2b";
import { output, until } from "./support.mjs";

const sandbox = await Sandbox.create();
const { commands, pty, git } = sandbox;
after(() => sandbox.kill());

test("run gives streams, variables, a directory and the exit code", async () => {
  let streamed = "";
  const options = { envs: { A: "é" }, cwd: "/tmp", onStdout: (text) => (streamed += text) };
  const result = await commands.run("echo $A $PWD; echo e >&2; seq 100000 | tail -n 1", options);
  assert.deepEqual([result.stdout, result.stderr], ["é /tmp\n100000\n", "e\n"]);
  assert.equal(streamed, result.stdout);
  assert.equal((await output(sandbox, "head -c 3000000 /dev/zero")).length, 3e6);
  await assert.rejects(commands.run("exit 3"), { exitCode: 3 });
  await assert.rejects(commands.run("true", { cwd: "/absent" }), /cannot enter \/absent/);
  await assert.rejects(commands.run("curl -s api.test"), /denied api.test/);
});

test("sendStdin and closeStdin", async () => {
  const handle = await commands.run("wc -c", { background: true, stdin: true });
  await handle.sendStdin("x".repeat(1e6));
  await commands.sendStdin(handle.pid, "yz");
  await handle.closeStdin();
  assert.equal((await handle.wait()).stdout, "1000002\n");
  const closed = await commands.run("sleep 100", { background: true });
  await assert.rejects(closed.sendStdin("x"), /input is closed/);
  await closed.kill();
});

test("disconnect, list, connect and kill", async () => {
  const script = "read line; echo got $line; sleep 100";
  const first = await commands.run(script, { background: true, stdin: true });
  await first.disconnect();
  const listed = (await commands.list()).find((each) => each.pid === first.pid);
  assert.deepEqual([listed.cmd, listed.args.at(-1)], ["/bin/bash", script]);
  const both = [await commands.connect(first.pid), await commands.connect(first.pid)];
  await both[0].sendStdin("it\n");
  await until(() => both.every((each) => each.stdout === "got it\n"));
  assert.equal(await commands.kill(first.pid), true);
  await assert.rejects(both[1].wait(), { exitCode: 137 });
  assert.equal(await commands.kill(first.pid), false);
  await assert.rejects(commands.connect(first.pid), { name: "NotFoundError" });
});

test("a command is killed at its timeout", async () => {
  await assert.rejects(commands.run("sleep 101", { timeoutMs: 1500 }), { name: "TimeoutError" });
  await until(async () => (await commands.list()).every((each) => !each.args.includes("sleep 101")));
});

test("a terminal: create, sendInput, resize, connect and kill", async () => {
  let screen = "";
  const onData = (bytes) => (screen += Buffer.from(bytes));
  const type = (text) => pty.sendInput(shell.pid, Buffer.from(text));
  const shell = await pty.create({ cols: 90, rows: 30, onData });
  await type("stty size\n");
  await until(() => screen.includes("30 90"));
  await shell.disconnect();
  const again = await pty.connect(shell.pid, { onData });
  await pty.resize(shell.pid, { cols: 70, rows: 20 });
  await type("stty size\n");
  await until(() => screen.includes("20 70"));
  await type("tr a-z A-Z\n");
  await until(async () => (await output(sandbox, "ps -eo comm")).includes("\ntr\n"));
  for (let round = 0; round < 20; round++) await sandbox.pause().then(() => sandbox.connect());
  await type("in front\n");
  await until(() => screen.includes("IN FRONT"));
  assert.equal(await pty.kill(shell.pid), true);
  await assert.rejects(again.wait(), { exitCode: 137 });
});

test("git", async () => {
  await git.configureUser("Ada Test", "ada@example.com");
  await git.init("origin.git", { bare: true, initialBranch: "main" });
  await git.init("one", { initialBranch: "main" });
  await sandbox.files.write("one/a", "1");
  await git.add("one");
  await git.commit("one", "first");
  await git.remoteAdd("one", "origin", "../origin.git");
  assert.equal(await git.remoteGet("one", "origin"), "../origin.git");
  await git.push("one", { remote: "origin", branch: "main" });
  await git.clone("origin.git", { path: "two" });
  await git.pull("two");
  await git.createBranch("two", "side");
  await git.checkoutBranch("two", "main");
  assert.deepEqual((await git.branches("two")).branches, ["main", "side"]);
  await git.deleteBranch("two", "side");
  for (const undo of [() => git.restore("two", { paths: ["a"] }), () => git.reset("two", { mode: "hard" })]) {
    await sandbox.files.write("two/a", "2");
    assert.equal((await git.status("two")).isClean, false);
    await undo();
    assert.equal(await sandbox.files.read("two/a"), "1");
  }
  await git.setConfig("a.b", "c");
  assert.equal(await git.getConfig("a.b"), "c");
  await git.dangerouslyAuthenticate({ username: "ada", password: "made-up", host: "git.test" });
  assert.match(await sandbox.files.read("~/.git-credentials"), /made-up@git.test/);
});
