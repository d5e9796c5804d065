// What the user has picked to apply or discard, in the versions that were shown then.
import type { Changes, Sandbox, Shown } from "../api-types";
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
  /** The ids of the files that have changed since the user opened the review. */
  updated: ReadonlySet<string>;
  onDone: () => void;
}

export const shownOf = ({ file, version, hunk }: Target): Shown => ({
  id: file.id,
  version,
  hunks: hunk && [hunk.index],
});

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
  choice: { targets, git, updated },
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
