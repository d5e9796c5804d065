// The list of files that a comparison has, in the order of a tree.
import { useCallback, useEffect, useMemo, useRef } from "preact/hooks";
import type { Comparison, ReviewFile } from "../api-types";
import { call } from "../server/client";
import { useResource } from "../server/resource";

export type Counts = Record<string, [added: number, removed: number] | null>;

export function useChanges(name: string, comparison: Comparison) {
  const load = useCallback(
    (signal: AbortSignal) => call("GET /api/sandboxes/:name/changes", name, comparison, signal),
    [name, comparison],
  );
  return useResource(load, "files", name, comparison.against);
}

/** Counting reads every file, so it follows the list, and lets the first diffs go ahead. */
export function useCounts(name: string, comparison: Comparison, files: ReviewFile[]): Counts | undefined {
  const load = useCallback(
    async (signal: AbortSignal) => {
      await new Promise((resolve) => setTimeout(resolve, 300));
      return call("GET /api/sandboxes/:name/counts", name, comparison, signal);
    },
    [name, comparison],
  );
  const { data, retry } = useResource(load, null, name);
  const counted = useRef(files);
  useEffect(() => {
    if (counted.current !== files) retry();
    counted.current = files;
  }, [files, retry]);
  return data?.counts;
}

export function totalOf(counts: Counts) {
  const total = { added: 0, removed: 0 };
  for (const count of Object.values(counts)) {
    total.added += count?.[0] ?? 0;
    total.removed += count?.[1] ?? 0;
  }
  return total;
}

/** Directories come before the files beside them. */
function inTreeOrder(files: ReviewFile[]): ReviewFile[] {
  const keyOf = (path: string) =>
    path
      .split("/")
      .map((part, index, parts) => (index + 1 < parts.length ? "0" : "1") + part)
      .join("\0");
  return files
    .map((file) => ({ file, key: keyOf(file.path) }))
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
    .map(({ file }) => file);
}

export const useTreeOrder = (files: ReviewFile[]) => useMemo(() => inTreeOrder(files), [files]);
