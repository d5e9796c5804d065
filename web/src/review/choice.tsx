// What the user has picked to apply or discard, in the versions that were shown then.
import type { Changes, ReviewFile, Sandbox, Shown } from "../api-types";
import { linesOf, type Target } from "../diff/file-block";
import { baseName, plural } from "../format";
import { refetch } from "../server/live";
import { release } from "../steady";
import { FileStatus, Tag } from "../widgets/badges";
import { ItemList, Note } from "../widgets/dialog";
import { Icon } from "../widgets/icon";
import { Code, Text } from "../widgets/text";

export interface Choice {
  sandbox: Sandbox;
  targets: Target[];
  git: Changes["git"];
  isSuspect: boolean;
  /** The files among `targets` that the user did not pick, but that the picked ones need. */
  added?: Target[];
  /** The ids of the files that have changed since the user opened the review. */
  updated: ReadonlySet<string>;
  onDone: () => void;
}

export const shownOf = ({ file, version, hunk }: Target): Shown => ({
  id: file.id,
  version,
  hunks: hunk && [hunk.index],
});

/** Adds the files without which the chosen ones cannot be applied, or discarded. */
export function withNeeded(
  choice: Choice,
  needs: "apply_needs" | "discard_needs",
  all: ReviewFile[],
  targetsOf: (files: ReviewFile[]) => Target[],
): Choice {
  const byId = new Map(all.map((file) => [file.id, file]));
  const files = new Map(choice.targets.map(({ file }) => [file.id, file]));
  const picked = files.size;
  for (const file of files.values()) {
    for (const id of file[needs] ?? []) {
      const needed = byId.get(id);
      if (needed) files.set(id, needed);
    }
  }
  const added = targetsOf([...files.values()].slice(picked));
  return { ...choice, targets: [...choice.targets, ...added], added };
}

export function describe({ targets, git }: Choice) {
  const [first] = targets;
  if (!first) return "git's changes";
  if (first.hunk) return "1 hunk";
  const count = targets.reduce((sum, { file }) => sum + (file.folded ?? 1), 0);
  return plural(count, "file") + (git ? " and git's changes" : "");
}

/** Runs an operation on a sandbox, and shows its effect at once, or what made it fail. */
export async function act<T>(name: string, operation: () => Promise<T>): Promise<T> {
  try {
    return await operation();
  } finally {
    release();
    refetch(name);
  }
}

export function ChoiceSummary({
  choice: { targets, git, updated, added = [] },
  waiting = [],
}: {
  choice: Choice;
  waiting?: Target[];
}) {
  const changed = targets.filter(({ file }) => updated.has(file.id));
  const [only] = changed;
  const left = new Set(waiting);
  return (
    <>
      {only && (
        <Note tone="warning">
          {changed.length === 1 ? <Code>{baseName(only.file.path)}</Code> : plural(changed.length, "file")}{" "}
          changed while you were reviewing.
        </Note>
      )}
      {added.length > 0 && (
        <Note tone="warning">
          <p>
            Your choice cannot go without {plural(added.length, "other file")}, as they make up one rename,
            one database, or one change between a file and a directory:
          </p>
          <ItemList items={added}>{({ file }) => <Code>{file.path}</Code>}</ItemList>
        </Note>
      )}
      <ItemList items={git?.summary ?? []}>
        {(line) => (
          <>
            <Icon name="branch" />
            <Text>{line}</Text>
          </>
        )}
      </ItemList>
      <ItemList items={[...changed, ...targets.filter(({ file }) => !updated.has(file.id))]}>
        {(target) => (
          <>
            <FileStatus status={target.file.status} />
            <Code>{target.file.path}</Code>
            {target.hunk && <Tag>{linesOf(target.hunk.content)}</Tag>}
            {target.file.folded !== undefined && <Tag>{plural(target.file.folded, "file")}</Tag>}
            {updated.has(target.file.id) && <Tag tone="accent">updated</Tag>}
            {left.has(target) && <Tag>stays in the sandbox</Tag>}
          </>
        )}
      </ItemList>
    </>
  );
}
