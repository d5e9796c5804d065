// The server of bench/opened_tls.py, in HTTP/1.1 and HTTP/2. It prints its port. Usage: DIRECTORY
const fs = require("fs");
const read = (name) => fs.readFileSync(`${process.argv[2]}/${name}`);
const options = { key: read("server.key"), cert: read("server.pem"), allowHTTP1: true };
const block = require("crypto").randomBytes(1 << 20);
const server = require("http2").createSecureServer(options, (request, reply) => {
  const [, route, argument] = request.url.split("/");
  if (route === "tarballs") return reply.end(read(`tarballs/${argument}`));
  let left = +argument;
  if (route === "tokens") {
    request.socket.setNoDelay(true);
    const timer = setInterval(() => {
      reply.write(`data: ${process.hrtime.bigint()}\n\n`);
      if (--left === 0) clearInterval(timer), reply.end();
    }, 5);
    return;
  }
  reply.setHeader("content-length", left * block.length);
  const pour = () => {
    while (left-- > 0) if (!reply.write(block)) return;
    reply.end();
  };
  reply.on("drain", pour);
  pour();
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
