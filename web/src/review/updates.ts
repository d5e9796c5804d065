// Finds the files that have changed since the user opened the review.
import { useMemo, useState } from "preact/hooks";
import type { ReviewFile } from "../api-types";

const versionsOf = (files: ReviewFile[]) => new Map(files.map(({ id, version }) => [id, version]));

export function useUpdates(files: ReviewFile[]) {
  const [seen, setSeen] = useState(() => versionsOf(files));
  // The files that the user's own action has changed, each with its version before that.
  const [expected, setExpected] = useState(new Map<string, string>());
  const updated = useMemo(() => {
    for (const { id, version } of files) {
      if ((expected.get(id) ?? version) === version) continue;
      expected.delete(id);
      seen.set(id, version);
    }
    return new Set(files.filter(({ id, version }) => seen.get(id) !== version).map(({ id }) => id));
  }, [files, seen, expected]);
  return {
    updated,
    markSeen: () => setSeen(versionsOf(files)),
    /** The file's next version is the user's own doing, unless it was marked already. */
    expectChange: ({ id, version }: ReviewFile) => {
      if (!updated.has(id)) setExpected((old) => new Map(old).set(id, version));
    },
  };
}
