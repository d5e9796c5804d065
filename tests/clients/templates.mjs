import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { BuildError, Sandbox, Template, waitForFile, waitForPort, waitForProcess } from "e2b";
import { output, until } from "./support.mjs";

const fileContextPath = fs.mkdtempSync(path.join(os.tmpdir(), "cordon-test-context-"));
fs.mkdirSync(path.join(fileContextPath, "site"));
fs.writeFileSync(path.join(fileContextPath, "site/index.html"), "page\n");
after(() => fs.rmSync(fileContextPath, { recursive: true }));

async function inSandbox(template, command) {
  const sandbox = await Sandbox.create(template);
  try {
    return await output(sandbox, command);
  } finally {
    await sandbox.kill();
  }
}

const api = (method, route) =>
  fetch(process.env.E2B_API_URL + route, {
    method,
    headers: { "X-API-KEY": process.env.E2B_API_KEY },
  });

test("the builder's steps, with logs and a start command", async () => {
  const template = Template({ fileContextPath })
    .fromBaseImage()
    .copy("site", "/srv/site")
    .setWorkdir("/srv/site")
    .runCmd("echo building in $PWD")
    .setStartCmd("httpd -f -p 8000", waitForPort(8000));
  const lines = [];
  const onBuildLogs = (entry) => lines.push(entry.message);
  const built = await Template.build(template, "Site", { onBuildLogs });
  assert.ok(lines.includes("building in /srv/site"));
  assert.equal(await inSandbox(built.templateId, "wget -qO- 127.0.0.1:8000"), "page\n");
  await Template.build(template, "site", { onBuildLogs });
  assert.ok(lines.some((line) => line.includes("already cached")));
});

test("a Dockerfile, in the background", async () => {
  const template = Template({ fileContextPath })
    .fromDockerfile("FROM base\nENV A=1\nCOPY site /home/user/site\nRUN id -u >/builder")
    .setStartCmd("touch up; exec sleep 600", waitForFile("up"));
  const built = await Template.buildInBackground(template, "docker");
  await until(async () => (await Template.getBuildStatus(built)).status !== "building");
  const command = "echo $A; cat /builder site/index.html; ls up";
  assert.equal(await inSandbox("docker", command), "1\n0\npage\nup\n");
});

test("the error points at the step that failed", async () => {
  const failing = (template) => template.runCmd("exit 7");
  const template = failing(Template().fromTemplate("site").runCmd("true")).runCmd("true");
  await assert.rejects(Template.build(template, "broken"), (error) => {
    assert.match(error.stack, /at failing /);
    return error instanceof BuildError && /exit 7.*status 7/.test(error.message);
  });
  assert.equal(await Template.exists("broken"), false);
});

test("tags, the list and deleting", async () => {
  const version = (number) =>
    Template().fromTemplate("site").runCmd(`echo ${number} >version`);
  const ready = version(1).setStartCmd("sleep 600", waitForProcess("sleep"));
  const first = await Template.build(ready, "app:v1");
  const second = await Template.build(version(2), "app", { tags: ["v2", "default"] });
  assert.deepEqual([first.tags, second.tags], [["v1"], ["v2", "default"]]);
  assert.equal((await Template.assignTags("app:v1", "stable")).buildId, first.buildId);
  await Template.removeTags("app", "v1");
  const tags = await Template.getTags(first.templateId);
  assert.deepEqual(tags.map(({ tag }) => tag).sort(), ["default", "stable", "v2"]);
  assert.equal(await inSandbox("app:stable", "cat version"), "1\n");
  assert.equal(await inSandbox("app", "cat version"), "2\n");
  await assert.rejects(Sandbox.create("app:v1"), /no finished build with the tag v1/);

  const listed = (await (await api("GET", "/templates")).json()).at(-1);
  assert.deepEqual([listed.names, listed.buildCount, listed.spawnCount], [["app"], 2, 2]);
  assert.deepEqual([await Template.exists("app"), await Template.exists("base")], [true, true]);
  assert.equal((await api("DELETE", `/templates/${first.templateId}`)).status, 204);
  assert.equal(await Template.exists("app"), false);
});
