// Runs each request in this one Node. `Child` in plain.py describes the protocol.
// The block keeps these names out of the scope that the code shares.
{
  const fs = require("fs");
  const util = require("util");
  const vm = require("vm");
  const [language, input, output] = process.argv.splice(1);
  const own = (globalThis[Symbol.for("cordon")] = { load: (name, options) => import(name, options) });
  const OWN = 'globalThis[Symbol.for("cordon")]';

  // The inspector's REPL mode allows `await` at the top, and declaring a name again.
  const session = new (require("inspector").Session)();
  session.connect();
  const post = (method, parameters) =>
    new Promise((resolve, reject) =>
      session.post(method, parameters, (error, reply) => (error ? reject(error) : resolve(reply))),
    );

  // Turns the inspector's description of a value into the value, in an array.
  async function fetchValue({ objectId, value, unserializableValue }) {
    const { result } = await post("Runtime.evaluate", { expression: OWN, objectGroup: "cell" });
    await post("Runtime.callFunctionOn", {
      objectId: result.objectId,
      functionDeclaration: "function (value) { this.fetched = [value]; }",
      arguments: [{ objectId, value, unserializableValue }],
    });
    return own.fetched;
  }

  function withoutTypes(code) {
    const { stripTypeScriptTypes: strip } = require("module");
    if (strip) {
      const { emitWarning } = process;
      process.emitWarning = () => {}; // that the function is experimental
      try {
        return strip(code);
      } catch {
        return strip(code, { mode: "transform" }); // for enums and namespaces
      } finally {
        process.emitWarning = emitWarning;
      }
    }
    let compiler;
    try {
      compiler = require("typescript");
    } catch {
      throw new Error("TypeScript needs Node 22.13 or later, or the package typescript");
    }
    const keepsImports = parseInt(compiler.version) < 5 ? "preserveValueImports" : "verbatimModuleSyntax";
    const compilerOptions = { target: "es2022", module: "esnext", [keepsImports]: true };
    return compiler.transpile(code, compilerOptions).replace(/^export \{\};\n$/m, "");
  }

  const IMPORT =
    /^import\s*(?:([\w$]+)\s*,?\s*)??(?:\*\s*as\s+([\w$]+)|\{([^}]*)\})?\s*(?:from\s*)?(["'][^"'\n]*["'])(?:\s*with\s*(\{[^}]*\}))?/;

  // Returns the offset of the code's first syntax error, or undefined.
  async function findSyntaxError(code) {
    const before = "(async () => {\n";
    const expression = `${before}${code}\n})`;
    const request = { expression, sourceURL: "", persistScript: false };
    const { exceptionDetails: error } = await post("Runtime.compileScript", request);
    if (!error) return undefined;
    const lines = expression.split(/(?<=\r\n|[\n\u2028\u2029]|\r(?!\n))/);
    return lines.slice(0, error.lineNumber).join("").length + error.columnNumber - before.length;
  }

  // The inspector's scripts cannot import, so the next two turn imports into calls. They let V8's
  // parser tell an import from the same text in a string or a comment.
  async function withoutImportCalls(code) {
    for (const { index } of [...code.matchAll(/\bimport(?=\s*\()/g)].reverse()) {
      const replaced = (word) => code.slice(0, index) + word + code.slice(index + "import".length);
      if ((await findSyntaxError(replaced("enum"))) === index) code = replaced(`${OWN}.load`);
    }
    return code;
  }

  async function withoutImports(code) {
    for (;;) {
      const at = await findSyntaxError(code);
      if (at === undefined) return withoutImportCalls(code);
      const found = IMPORT.exec(code.slice(at));
      if (!found) return code;
      const [statement, main, whole, members, source, attributes] = found;
      const call = `await ${OWN}.load(${source}${attributes ? `, { with: ${attributes} }` : ""})`;
      const patterns = [
        main && `{ default: ${main} }`,
        whole,
        members && `{ ${members.replace(/(?<=[\w$"'])\s+as\s+/g, ": ")} }`,
      ].filter(Boolean);
      const bindings = patterns.map((pattern) => `${pattern} = ${call}`).join(", ");
      const rest = code.slice(at + statement.length);
      code = `${code.slice(0, at)}${bindings ? `var ${bindings}` : `void ${call}`};${rest}`;
    }
  }

  async function evaluate(code) {
    const expression = await withoutImports(language === "typescript" ? withoutTypes(code) : code);
    const request = { expression, replMode: true, awaitPromise: true, objectGroup: "cell" };
    // Only `vm` can stop code that never yields.
    own.begin = () => post("Runtime.evaluate", request);
    const begun = vm.runInThisContext(`${OWN}.begin()`, { breakOnSigint: true });
    const { result, exceptionDetails } = await begun;
    const [value] = await fetchValue(exceptionDetails?.exception ?? result);
    if (exceptionDetails) throw value;
    return value;
  }

  function describe(error) {
    if (!util.types.isNativeError(error)) return { name: "Error", value: util.format(error), trace: "" };
    const [trace] = String(error.stack).split(/\n +at Session\.post /);
    return { name: String(error.name), value: String(error.message), trace };
  }

  let interrupt = () => {};
  process.on("SIGINT", () => interrupt(new Error("the code was interrupted")));
  // An error in a timer or a promise that nobody awaits must not cost the context its state.
  process.on("uncaughtException", (error) => {
    if (error?.code !== "ERR_INSPECTOR_COMMAND") console.error(error); // that follows an interrupt
  });

  async function answer(code) {
    try {
      const interrupted = new Promise((_, reject) => (interrupt = reject));
      const value = await Promise.race([evaluate(code), interrupted]);
      const text = typeof value === "string" ? `'${value}'` : util.inspect(value);
      return value === undefined ? [] : [{ bundle: { "text/plain": text } }];
    } catch (error) {
      return [describe(error)];
    } finally {
      session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
    }
  }

  const reply = (items) =>
    fs.writeFileSync(Number(output), `${items.map((item) => `${JSON.stringify(item)}\n`).join("")}\n`);

  (async () => {
    // Output must be in the pipes before the reply is.
    for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking(true);
    await post("Runtime.enable");
    reply([]);
    let code = "";
    const requests = new (require("net").Socket)({ fd: Number(input), writable: false });
    for await (const piece of requests.setEncoding("utf8")) {
      code += piece;
      if (!piece.endsWith("\0")) continue;
      reply(await answer(code.slice(0, -1)));
      code = "";
    }
    process.exit();
  })();
}
