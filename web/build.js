// Bundles the page, and collects the licence of each library that ends up in it.
// Usage: node build.js PAGE-DIRECTORY LICENCE-DIRECTORY
import { copyFileSync, mkdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import process from "node:process";
import { fileURLToPath, URL } from "node:url";
import { build } from "esbuild";

const web = fileURLToPath(new URL(".", import.meta.url));
const [page, licences] = process.argv.slice(2).map((path) => resolve(path));
if (!page || !licences) throw new Error("usage: node build.js PAGE-DIRECTORY LICENCE-DIRECTORY");
for (const directory of [page, licences]) {
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory, { recursive: true });
}

const { metafile } = await build({
  absWorkingDir: web,
  entryPoints: { app: "src/main.tsx", highlighter: "src/diff/highlighter.worker.ts" },
  outdir: page,
  bundle: true,
  splitting: true,
  format: "esm",
  target: ["chrome111", "firefox115", "safari16.4"],
  minify: true,
  loader: { ".woff2": "file" },
  metafile: true,
  logLevel: "warning",
});

const libraries = Object.keys(metafile.inputs).flatMap(
  (input) => /^node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(input)?.[1] ?? [],
);
for (const library of new Set(libraries)) {
  const name = library.replace("@", "").replace("/", "-");
  copyFileSync(join(web, "node_modules", library, "LICENSE"), join(licences, name));
}

// The build system takes index.html for the whole page, so it comes last.
for (const name of ["icon.svg", "index.html"]) copyFileSync(join(web, "src", name), join(page, name));
