// An HTTP/2 server that prints one line of JSON for each request. Usage: ADDRESS KEY CERTIFICATE
const fs = require("fs");
const zlib = require("zlib");
const [address, key, cert] = process.argv.slice(2);
const server = require("http2").createSecureServer({ key: fs.readFileSync(key), cert: fs.readFileSync(cert),
  maxSessionMemory: 200, settings: { maxConcurrentStreams: 120 } });
const say = (record) => console.log(JSON.stringify(record));
server.on("sessionError", () => {});
server.on("stream", (stream, headers) => {
  const [, route, argument] = headers[":path"].split("/");
  const secret = headers.authorization ?? "";
  const record = { headers, size: 0 };
  stream.on("error", () => {});
  stream.on("trailers", (trailers) => (record.trailers = trailers));
  if (route === "deaf") return say(record);
  if (route === "early") return stream.respond({ ":status": 413 }), stream.end("early", () => stream.close());
  if (route === "cut") {
    stream.respond({}, { waitForTrailers: true });
    stream.on("wantTrailers", () => setTimeout(() => stream.close(+argument), 50));
    return stream.end(" ".repeat(1 << 20) + secret.slice(0, 10));
  }
  if (route === "flood") {
    stream.respond();
    const block = Buffer.alloc(1 << 16, " ");
    const pour = () => {
      while (record.size < +argument) {
        record.size += block.length;
        if (!stream.write(block)) return;
      }
      stream.end();
    };
    stream.on("drain", pour).on("close", () => say(record));
    return pour();
  }
  let start = "";
  stream.on("data", (bytes) => ((record.size += bytes.length), (start ||= bytes.toString("latin1", 0, 300))));
  stream.on("end", () => {
    say({ ...record, start });
    if (stream.destroyed) return;
    if (route === "reset") return stream.close(+argument);
    if (route === "bye") stream.session.close();
    if (route === "gzip") return stream.respond({ "content-encoding": "gzip" }), stream.end(zlib.gzipSync(secret));
    if (route === "oauth") return stream.respond(), stream.end('{"refresh_token": "made-up-refresh"}');
    if (route !== "echo") return stream.respond(), stream.end("hello\n");
    stream.additionalHeaders({ ":status": 103, link: secret });
    stream.respond({ "x-seen": secret }, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "x-last": secret }));
    for (const letter of secret) stream.write(letter);
    stream.end();
  });
});
server.listen(0, address, () => say(server.address().port));
