// An agent loop over the E2B SDK. Export what `cordon serve` prints, then: node e2b-agent.mjs
import { CommandExitError, Sandbox } from "e2b";

if (!process.env.E2B_API_URL) throw new Error("export the variables that `cordon serve` prints");

// A script stands in for the model. A real one would get `history`, and write the next command.
const script = ["sort numbers", "sort -n numbers.txt | tail -n 1"];
const model = async (history) => script[history.length];

const sandbox = await Sandbox.create({ requestTimeoutMs: 300_000 });
try {
  await sandbox.files.write("numbers.txt", "3\n14\n9\n");
  const history = [];
  for (let command; (command = await model(history)); ) {
    const result = await sandbox.commands.run(command).catch((error) => {
      if (error instanceof CommandExitError) return error;
      throw error;
    });
    history.push({ command, result });
    console.log(`$ ${command}\n${result.stdout}${result.stderr}[${result.exitCode}]`);
  }
} finally {
  await sandbox.kill();
}
