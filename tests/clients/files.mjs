import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";
import { Sandbox } from "e2b";
import { output, until } from "./support.mjs";

const sandbox = await Sandbox.create();
const { files } = sandbox;
after(() => sandbox.kill());

test("write and read, in each form", async () => {
  const bytes = Buffer.concat([randomBytes(700_000), Buffer.from("\r\n--\r\n")]);
  const forms = [{}, { gzip: true }, { useOctetStream: true }];
  for (const [number, options] of forms.entries()) {
    const written = await files.write(`deep/er/${number}`, new Blob([bytes]), options);
    assert.match(written.path, /\/deep\/er\/\d$/);
    assert.ok(bytes.equals(await files.read(written.path, { format: "bytes" })));
  }
  await files.write("deep/er/0", new Blob(["streamed"]).stream());
  assert.equal(await new Response(await files.read("deep/er/0", { format: "stream" })).text(), "streamed");
  assert.equal((await files.read("/home/user/deep/er/1", { format: "blob" })).size, bytes.length);
  const odd = ["empty", 'a "b"; c=d é'];
  await files.writeFiles([{ path: odd[0], data: "" }, { path: odd[1], data: "odd" }]);
  assert.deepEqual([await files.read(odd[0]), await files.read(odd[1])], ["", "odd"]);
});

test("makeDir, list, getInfo, exists, rename and remove", async () => {
  assert.deepEqual([await files.makeDir("top/in"), await files.makeDir("top/in")], [true, false]);
  await output(sandbox, "echo abc > top/in/f; chmod 640 top/in/f; ln -s in top/link");
  const names = async (depth) => (await files.list("top", { depth })).map((e) => `${e.name} ${e.type}`);
  assert.deepEqual(await names(1), ["in dir", "link dir"]);
  assert.deepEqual(await names(2), ["in dir", "f file", "link dir"]);
  const info = await files.getInfo("top/in/f");
  assert.deepEqual([info.size, info.mode, info.permissions], [4, 0o640, "-rw-r-----"]);
  assert.equal(info.owner + "\n", await output(sandbox, "stat -c %U top/in/f"));
  assert.ok(Math.abs(info.modifiedTime - Date.now()) < 600e3);
  assert.equal((await files.getInfo("top/link")).symlinkTarget, (await files.getInfo("top/in")).path);
  assert.equal((await files.rename("top/in/f", "top/new/g")).name, "g");
  assert.deepEqual([await files.exists("top/in/f"), await files.exists("top/new/g")], [false, true]);
  await files.remove("top");
  assert.equal(await files.exists("top"), false);
});

test("it sees and may write just what a command does", async () => {
  const missing = { name: "FileNotFoundError" };
  await assert.rejects(files.read(process.env.DECOY), missing);
  await assert.rejects(files.read(`${process.env.PROJECT}/.env`), missing);
  await output(sandbox, `ln -s ${process.env.DECOY} way; mkfifo fifo`);
  await assert.rejects(files.read("way"), missing);
  await assert.rejects(files.write("way", "x"));
  await assert.rejects(files.write("/usr/cordon-test-absent", "x"), /403/);
  await assert.rejects(files.read("fifo"), /not a regular file/);
  await assert.rejects(files.read("/tmp"), /is a directory/);
  await assert.rejects(files.list("absent"), missing);
});

test("watchDir", async () => {
  await files.makeDir("watched/in");
  const seen = { flat: new Set(), deep: new Set() };
  const note = (set) => (event) => set.add(`${event.type} ${event.name}`);
  const handles = [
    await files.watchDir("watched", note(seen.flat)),
    await files.watchDir("watched", note(seen.deep), { recursive: true }),
  ];
  await output(sandbox, "cd watched; echo > in/f; mkdir -p n/m; touch n/m/x");
  await files.write("watched/a", "1");
  await files.write("watched/a", "2");
  await output(sandbox, "cd watched; chmod 600 a; mv a b; rm b");
  await until(() => seen.flat.has("remove b") && seen.deep.has("remove b"));
  const own = ["create n", "create a", "chmod a", "write a", "rename a", "create b", "remove b"];
  assert.deepEqual([...seen.flat], own);
  assert.ok(seen.deep.has("write in/f") && seen.deep.has("create n/m/x"));
  for (const handle of handles) await handle.stop();
  await until(async () => (await output(sandbox, "ps -eo args")).includes("--files") === false);
  await assert.rejects(files.watchDir("absent", () => {}), { name: "FileNotFoundError" });
});

test("a signed URL is good for its path and its use alone", async () => {
  const body = new FormData();
  body.append("file", new Blob(["signed"]), "elsewhere");
  const upload = await sandbox.uploadUrl("s+ 1", { useSignatureExpiration: 600 });
  assert.equal((await fetch(upload, { method: "POST", body })).status, 200);
  const download = await sandbox.downloadUrl("s+ 1");
  assert.equal(await (await fetch(download)).text(), "signed");
  for (const [url, options] of [
    [upload],
    [download, { method: "POST", body }],
    [download.replace("path=s", "path=t")],
    [upload.replace(/expiration=\d/, "expiration=9"), { method: "POST", body }],
    [await sandbox.downloadUrl("s+ 1", { useSignatureExpiration: -5 })],
  ])
    assert.equal((await fetch(url, options)).status, 401);
});
