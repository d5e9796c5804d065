import { Sandbox } from "@e2b/code-interpreter";

const sandbox = await Sandbox.create();
try {
  await sandbox.runCode("x = 20", { timeoutMs: 250e3, requestTimeoutMs: 250e3 });
  console.log((await sandbox.runCode("x + 22")).text);
} finally {
  await sandbox.kill();
}
