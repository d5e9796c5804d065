// Fetches the diffs of the files that are on or near the screen.
import { useEffect, useMemo } from "preact/hooks";
import type { Comparison, FileDiff, ReviewFile } from "../api-types";
import { call, messageOf } from "../server/client";
import { Store } from "../store";

export interface Loaded {
  /** The file's version in the list when this was asked for. */
  listed: string;
  diff?: FileDiff;
  error?: string;
}

const BATCH = 40;

export class Diffs {
  /** By file id. An outdated diff stays until the new one has come, so nothing flickers. */
  readonly loaded = new Store<ReadonlyMap<string, Loaded>>(new Map());
  private readonly controller = new AbortController();
  private wanted: ReviewFile[] = [];
  private isBusy = false;

  constructor(
    readonly name: string,
    readonly comparison: Comparison,
  ) {}

  /** Replaces the earlier wishes, so a fast scroll fetches little of what it passes. */
  want(files: ReviewFile[]) {
    this.wanted = files;
    if (!this.isBusy) void this.fetch();
  }

  /** Has a file fetched again. */
  forget(id: string) {
    const loaded = new Map(this.loaded.value);
    loaded.delete(id);
    this.loaded.set(loaded);
  }

  /** The most exact version that the user has been shown. */
  versionOf(file: ReviewFile): string {
    const entry = this.loaded.value.get(file.id);
    return (entry?.listed === file.version ? entry.diff?.version : undefined) ?? file.version;
  }

  stop() {
    this.controller.abort();
  }

  private async fetch() {
    this.isBusy = true;
    const { signal } = this.controller;
    while (!signal.aborted) {
      const files = this.wanted
        .filter((file) => this.loaded.value.get(file.id)?.listed !== file.version)
        .slice(0, BATCH);
      if (files.length === 0) break;
      const request = { ...this.comparison, ids: files.map(({ id }) => id) };
      const { diffs, more, error } = await call(
        "POST /api/sandboxes/:name/diffs",
        this.name,
        request,
        signal,
      ).then(
        (reply) => ({ ...reply, error: "This file is no longer changed." }),
        (error: unknown) => ({ diffs: [], more: new Array<string>(), error: messageOf(error) }),
      );
      const loaded = new Map(this.loaded.value);
      for (const { id, version: listed } of files) {
        if (more.includes(id)) continue;
        const diff = diffs.find((each) => each.id === id);
        loaded.set(id, diff ? { listed, diff } : { listed, error });
      }
      this.loaded.set(loaded);
    }
    this.isBusy = false;
  }
}

export function useDiffs(name: string, comparison: Comparison) {
  const diffs = useMemo(() => new Diffs(name, comparison), [name, comparison]);
  useEffect(() => () => diffs.stop(), [diffs]);
  return diffs;
}
