// Finds the files that have changed since the user opened the review.
import { useMemo, useRef, useState } from "preact/hooks";
import type { ReviewFile } from "../api-types";

const versionsOf = (files: ReviewFile[]) => new Map(files.map(({ id, version }) => [id, version]));

export function useUpdates(files: ReviewFile[]) {
  const [seen, setSeen] = useState(() => versionsOf(files));
  // For files that the user's own action changes: the version before it.
  const expected = useRef(new Map<string, string>());
  const updated = useMemo(() => {
    for (const { id, version } of files) {
      if ((expected.current.get(id) ?? version) === version) continue;
      expected.current.delete(id);
      seen.set(id, version);
    }
    return new Set(files.filter(({ id, version }) => seen.get(id) !== version).map(({ id }) => id));
  }, [files, seen]);
  return {
    updated,
    markSeen: () => setSeen(versionsOf(files)),
    expectChange: ({ id, version }: ReviewFile) => expected.current.set(id, version),
  };
}
