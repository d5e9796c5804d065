// Finds syntax colours with Prism. It is a worker because hostile text can keep a grammar's regular
// expressions busy for hours, and a worker can be ended. Only lengths and kinds leave it.
import "./prism-settings";
import "prismjs/components/prism-core";
import "prismjs/components/prism-markup";
import "prismjs/components/prism-css";
import "prismjs/components/prism-clike";
import "prismjs/components/prism-javascript";
import "prismjs/components/prism-typescript";
import "prismjs/components/prism-jsx";
import "prismjs/components/prism-tsx";
import "prismjs/components/prism-bash";
import "prismjs/components/prism-c";
import "prismjs/components/prism-cpp";
import "prismjs/components/prism-cmake";
import "prismjs/components/prism-csharp";
import "prismjs/components/prism-docker";
import "prismjs/components/prism-go";
import "prismjs/components/prism-hcl";
import "prismjs/components/prism-ini";
import "prismjs/components/prism-java";
import "prismjs/components/prism-json";
import "prismjs/components/prism-kotlin";
import "prismjs/components/prism-lua";
import "prismjs/components/prism-makefile";
import "prismjs/components/prism-markdown";
import "prismjs/components/prism-markup-templating";
import "prismjs/components/prism-php";
import "prismjs/components/prism-python";
import "prismjs/components/prism-ruby";
import "prismjs/components/prism-rust";
import "prismjs/components/prism-scss";
import "prismjs/components/prism-sql";
import "prismjs/components/prism-swift";
import "prismjs/components/prism-toml";
import "prismjs/components/prism-yaml";
import type * as prism from "prismjs";
import type { Job, Span } from "./highlighter";

declare const Prism: typeof prism;

/** By extension or whole name, where Prism does not know that as a language's name. */
const LANGUAGES: Record<string, string> = {
  "cmakelists.txt": "cmake",
  cc: "cpp",
  cjs: "js",
  cxx: "cpp",
  envrc: "bash",
  h: "cpp",
  hpp: "cpp",
  htm: "html",
  mjs: "js",
  mk: "makefile",
  mts: "ts",
  rs: "rust",
  svelte: "html",
  tf: "hcl",
  vue: "html",
  zsh: "bash",
};

/** Prism's types of token, by the colour that they get. */
const KINDS = {
  comment: "comment prolog doctype cdata",
  string: "string char attr-value regex url code-snippet",
  keyword: "keyword atrule important directive",
  constant: "number boolean constant symbol null builtin variable",
  function: "function function-variable macro decorator annotation title",
  type: "class-name tag selector property key attr-name table",
  plain: "interpolation punctuation operator script",
};
const kindOf = new Map(
  Object.entries(KINDS).flatMap(([kind, types]) => types.split(" ").map((type) => [type, kind] as const)),
);

function grammarFor(fileName: string) {
  const name = fileName.toLowerCase();
  const extension = name.slice(name.lastIndexOf(".") + 1);
  const grammar: unknown = Prism.languages[LANGUAGES[name] ?? LANGUAGES[extension] ?? extension];
  return typeof grammar === "object" && grammar ? grammar : {};
}

function spansByLine(tokens: prism.TokenStream): Span[][] {
  const lines: Span[][] = [[]];
  const walk = (stream: prism.TokenStream, kind: string) => {
    if (Array.isArray(stream)) {
      for (const token of stream) walk(token, kind);
    } else if (typeof stream !== "string") {
      walk(stream.content, kindOf.get(stream.type) ?? kind);
    } else {
      stream.split("\n").forEach(({ length }, index) => {
        if (index > 0) lines.push([]);
        const last = lines.at(-1)?.at(-1);
        if (last?.kind === kind) last.length += length;
        else if (length > 0) lines.at(-1)?.push({ length, kind });
      });
    }
  };
  walk(tokens, "plain");
  return lines;
}

addEventListener("message", ({ data: { fileName, texts } }: MessageEvent<Job>) => {
  const grammar = grammarFor(fileName);
  postMessage(texts.map((text) => spansByLine(Prism.tokenize(text, grammar))));
});
