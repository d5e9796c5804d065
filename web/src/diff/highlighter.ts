// Has the worker colour the files that are on the screen, one at a time.
import { useEffect, useState } from "preact/hooks";
import type { FileDiff, Hunk } from "../api-types";
import { baseName } from "../format";

export interface Span {
  length: number;
  kind: string;
}

export interface Job {
  fileName: string;
  /** Each hunk's old text, and then its new text. */
  texts: string[];
}

/** By the index in `Job.texts`, and then by line. */
export type Colours = Span[][][];

const TIMEOUT_MS = 5000;
const MAX_CHARACTERS = 400_000;

interface TrustedTypes {
  createPolicy(name: string, rules: { createScriptURL(): string }): { createScriptURL(url: string): string };
}
const SCRIPT = "/highlighter.js";
const policy = (window as { trustedTypes?: TrustedTypes }).trustedTypes?.createPolicy("worker", {
  createScriptURL: () => SCRIPT,
});

const finished = new WeakMap<FileDiff, Colours>();
const waiting = new Set<{ diff: FileDiff; path: string; onDone: () => void }>();
let worker: Worker | undefined;
let isBusy = false;

const sideOf = ({ lines }: Hunk, without: string) =>
  lines.flatMap((line) => (line.startsWith(without) ? [] : line.slice(1))).join("");

/** Gives no colours if the worker fails or takes too long. */
function colour(job: Job): Promise<Colours> {
  return new Promise((resolve) => {
    const current = (worker ??= new Worker(policy?.createScriptURL(SCRIPT) ?? SCRIPT, { type: "module" }));
    const giveUp = () => {
      clearTimeout(timer);
      current.terminate();
      worker = undefined;
      resolve([]);
    };
    const timer = setTimeout(giveUp, TIMEOUT_MS);
    current.onerror = giveUp;
    current.onmessage = ({ data }: MessageEvent<Colours>) => {
      clearTimeout(timer);
      resolve(data);
    };
    current.postMessage(job);
  });
}

async function work() {
  if (isBusy) return;
  isBusy = true;
  for (const entry of waiting) {
    const texts = entry.diff.hunks.flatMap((hunk) => [sideOf(hunk, "+"), sideOf(hunk, "-")]);
    const isSmall = texts.reduce((sum, { length }) => sum + length, 0) <= MAX_CHARACTERS;
    finished.set(entry.diff, isSmall ? await colour({ fileName: baseName(entry.path), texts }) : []);
    waiting.delete(entry);
    entry.onDone();
  }
  isBusy = false;
}

export function useColours(path: string, diff: FileDiff | undefined): Colours | undefined {
  const [, redraw] = useState({});
  useEffect(() => {
    if (!diff?.hunks.length || finished.has(diff)) return;
    const entry = { diff, path, onDone: () => redraw({}) };
    waiting.add(entry);
    void work();
    return () => void waiting.delete(entry);
  }, [diff, path]);
  return diff && finished.get(diff);
}
