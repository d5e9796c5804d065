// Over stdio if COMMAND is set, and else over HTTP. The client checks each result's schema.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { connect } from "./mcp-client.mjs";
import { until } from "./support.mjs";

const { COMMAND, DECOY, VERSION } = process.env;
const client = await connect(VERSION, JSON.parse(COMMAND ?? "[]"));
const { tools } = await client.listTools();
const called = new Set();
const hasHandles = VERSION === "2026-07-28" && !COMMAND;
const handle = {};
after(async () => {
  await client.transport.terminateSession?.();
  await client.close();
});

function attempt(name, given = {}, options) {
  called.add(name);
  return client.use(name, { ...handle, ...given }, options);
}
async function call(...words) {
  const result = await attempt(...words);
  assert.equal(result.isError, false, result.content[0].text);
  return result.structuredContent;
}
async function fails(name, given, words) {
  const result = await attempt(name, given);
  assert.equal(result.isError, true);
  assert.match(result.content[0].text, words);
}
const run = (command, more, options) => call("run_command", { command, ...more }, options);
if (hasHandles) Object.assign(handle, await call("create_sandbox"));

test("a command's streams, directory, input and exit code", async () => {
  const result = await run("cat b.txt -; echo e >&2; exit 3", { cwd: "src", stdin: "in" });
  assert.deepEqual([result.stdout, result.stderr, result.exit_code], ["two\nin", "e\n", 3]);
  assert.equal((await run("cat | wc -c", { stdin: "x".repeat(2e6) })).stdout, "2000000\n");
});

test("long output keeps its head and its tail", async () => {
  const { stdout, truncated } = await run("echo first; yes é | head -n 3000000; echo last");
  assert.match(stdout, /^first\n[é\n]+\[\.\.\. \d+ bytes left out \.\.\.\][é\n]+last\n$/);
  assert.ok(truncated && Buffer.byteLength(stdout) < 16500);
});

test("a timeout, a cancellation and progress", async () => {
  await fails("run_command", { command: "sleep 100", timeout_seconds: 1 }, /its timeout/);
  const controller = new AbortController();
  const onprogress = ({ message }) => /^running/.test(message) && controller.abort();
  await assert.rejects(run("sleep 100", {}, { signal: controller.signal, onprogress }), /abort/i);
  await until(async () => (await run("pgrep -x sleep")).exit_code === 1);
});

test("a command in the background", async () => {
  const { id } = await run("echo one; until [ -e /tmp/go ]; do sleep .05; done; echo two", { background: true });
  await until(async () => (await call("check_command", { id })).outcome === "running");
  await run("touch /tmp/go");
  const ended = await call("check_command", { id, wait_seconds: 50 });
  assert.deepEqual([ended.stdout.endsWith("two\n"), ended.exit_code], [true, 0]);
  const other = await run("sleep 100", { background: true });
  assert.equal((await call("check_command", { id: other.id, stop: true })).exit_code, 137);
  await fails("check_command", { id: 99 }, /no background command/);
});

test("files", async () => {
  await call("write_file", { path: "new/c.txt", content: "a\nb\na\n" });
  await fails("edit_file", { path: "new/c.txt", old_text: "a", new_text: "x" }, /2 times/);
  await fails("edit_file", { path: "new/c.txt", old_text: "z", new_text: "x" }, /is not in/);
  await Promise.all([
    call("edit_file", { path: "new/c.txt", old_text: "a", new_text: "x", replace_all: true }),
    call("edit_file", { path: "new/c.txt", old_text: "b", new_text: "y" }),
  ]);
  assert.equal((await call("read_file", { path: "new/c.txt" })).content, "x\ny\nx\n");
  const part = await call("read_file", { path: "new/c.txt", first_line: 2, lines: 1 });
  assert.deepEqual([part.content, part.next_line], ["y\n", 3]);
  await run("seq 100000 > /tmp/long");
  const start = await call("read_file", { path: "/tmp/long" });
  assert.ok(start.content.endsWith(`\n${start.next_line - 1}\n`));
  const { entries } = await call("list_files", { depth: 2 });
  assert.deepEqual(entries.map((each) => each.path), ["a.txt", "new", "new/c.txt", "src", "src/b.txt"]);
  await fails("read_file", { path: "/bin/sh" }, /not text/);
  await fails("read_file", { file: "a.txt" }, /no argument file; it takes (sandbox, )?path/);
});

test("changes, a checkpoint and a rollback", async () => {
  assert.equal((await call("checkpoint", { label: "good" })).label, "good");
  await run("rm a.txt; echo more >> new/c.txt");
  const { changes, patch, checkpoints } = await call("show_changes");
  assert.deepEqual(changes.map((each) => each.status + each.path), ["Da.txt", "Anew/c.txt"]);
  assert.ok(patch.includes("\n+more\n") && checkpoints[0] === "good");
  await fails("rollback", { label: "absent" }, /there are: good/);
  await call("rollback", { label: "good" });
  assert.equal((await run("cat a.txt new/c.txt")).stdout, "one\nx\ny\nx\n");
});

test("a denial says what to ask the user for", async () => {
  const [denial] = (await run("curl -s http://api.test/")).denials;
  assert.match(denial.advice, /ask them to run `cordon allow \S+ api.test`/);
  assert.deepEqual((await call("explain_denial")).denials, [denial]);
  assert.equal((await call("explain_denial", { subject: "api.test" })).access, "denied");
  await fails("read_file", { path: ".env" }, /is hidden/);
  await fails("read_file", { path: "/srv/data" }, /start Cordon again with `--ro /);
  await fails("run_command", { command: "cd src && git push -f" }, /--deny-command 'git push' forbids/);
});

test("it does not tell what the host has", async () => {
  const about = async (subject) =>
    JSON.stringify(await call("explain_denial", { subject })).replaceAll(subject, "");
  assert.equal(await about(DECOY), await about(`${DECOY}-absent`));
});

test("a sandbox that was ended is gone", { skip: !hasHandles }, async () => {
  assert.deepEqual(await call("end_sandbox"), { kept: true });
  await fails("run_command", { command: "true" }, /names no sandbox, or one that has ended/);
});

test("every tool was driven, and each is annotated", () => {
  assert.deepEqual(tools.map((tool) => tool.name).sort(), [...called].sort());
  const readers = tools.filter((tool) => tool.annotations.readOnlyHint).map((tool) => tool.name);
  assert.deepEqual(readers, ["read_file", "list_files", "show_changes", "explain_denial"]);
});
