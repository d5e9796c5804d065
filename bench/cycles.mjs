// For each line "CYCLES CLIENTS" of input: create, one command and kill, that often, through E2B's
// SDK. It answers with the seconds that took and the count of errors.
import { createInterface } from "node:readline";
import { Sandbox } from "e2b";

async function cycle() {
  const sandbox = await Sandbox.create();
  const { stdout } = await sandbox.commands.run("echo ran");
  if (!(await sandbox.kill()) || stdout !== "ran\n") throw new Error("a wrong answer");
}

for await (const line of createInterface({ input: process.stdin })) {
  let [left, clients] = line.split(" ").map(Number);
  let errors = 0;
  const client = async () => {
    while (left-- > 0) await cycle().catch((error) => errors++ === 0 && console.error(error));
  };
  const start = performance.now();
  await Promise.all(Array.from({ length: clients }, client));
  console.log(`${(performance.now() - start) / 1000} ${errors}`);
}
