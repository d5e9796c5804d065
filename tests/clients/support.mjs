import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

export async function until(condition) {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, "it never happened");
    await sleep(20);
  }
}

export const output = async (sandbox, command, options) =>
  (await sandbox.commands.run(command, options)).stdout;

export async function everything(paginator) {
  const all = [];
  while (paginator.hasNext) all.push(...(await paginator.nextItems()));
  return all;
}
