// Drives servers through E2B's SDK. Each line of input is a JSON list: a task below, the server's
// connection options, and the task's arguments. Each is answered with one line of JSON.
import { createInterface } from "node:readline";
import { Sandbox } from "e2b";

const since = (start) => (performance.now() - start) / 1000;

// The seconds until the command has answered.
async function cycle(server, command = "echo ran", expected = /^ran\n$/) {
  const start = performance.now();
  const sandbox = await Sandbox.create(server);
  const { stdout } = await sandbox.commands.run(command);
  if (!expected.test(stdout)) throw new Error(`a wrong answer: ${stdout}`);
  return { sandbox, seconds: since(start) };
}

async function kill(sandbox) {
  if (!(await sandbox.kill())) throw new Error("a sandbox had ended by itself");
}

// Not through the SDK, as some of its releases allow only 20 forks.
async function fork(server, sandboxId, count) {
  const reply = await fetch(`${server.apiUrl}/sandboxes/${sandboxId}/fork`, {
    method: "POST",
    headers: { "X-API-KEY": server.apiKey },
    body: JSON.stringify({ count }),
  });
  return (await reply.json()).map((each) => each.sandbox.sandboxID);
}

const tasks = {
  async first(server) {
    const { sandbox, seconds } = await cycle(server);
    await kill(sandbox);
    return seconds;
  },

  async cycles(server, left, clients) {
    let errors = 0;
    const client = async () => {
      while (left-- > 0) await tasks.first(server).catch((error) => errors++ || console.error(error));
    };
    const start = performance.now();
    await Promise.all(Array.from({ length: clients }, client));
    return [since(start), errors];
  },

  async burst(server, count, command) {
    const one = () => cycle(server, command, /^v\d+\./);
    const all = await Promise.all(Array.from({ length: count }, one));
    await Promise.all(all.map((each) => kill(each.sandbox)));
    return all.map((each) => each.seconds);
  },

  async prepare(server, script) {
    const sandbox = await Sandbox.create({ ...server, timeoutMs: 600_000 });
    await sandbox.commands.run(script, { timeoutMs: 0 });
    return sandbox.sandboxId;
  },

  // The seconds until all forks run. Each must then pass the check.
  async forks(server, sandboxId, count, check) {
    const start = performance.now();
    const ids = await fork(server, sandboxId, count);
    const seconds = since(start);
    for (const id of ids) {
      const sandbox = await Sandbox.connect(id, server);
      await sandbox.commands.run(check);
      await kill(sandbox);
    }
    return seconds;
  },

  kill: (server, sandboxId) => Sandbox.kill(sandboxId, server),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [task, ...rest] = JSON.parse(line);
  console.log(JSON.stringify(await tasks[task](...rest)));
}
