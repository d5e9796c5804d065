// A comparison that can only be read: a turn, or two sandboxes.
import type { ComponentChildren } from "preact";
import type { Comparison, ReviewFile } from "../api-types";
import { Pending } from "../widgets/states";
import { useChanges, useCounts, useTreeOrder } from "./changes";
import { DiffView } from "./diff-view";
import { useDiffs } from "./diffs";

interface Props {
  name: string;
  /** Compared by identity. */
  comparison: Comparison;
  /** Shown if nothing differs. */
  empty: ComponentChildren;
  isAlwaysSplit?: boolean;
}

function Files({ name, comparison, empty, isAlwaysSplit, files: listed }: Props & { files: ReviewFile[] }) {
  const files = useTreeOrder(listed);
  const diffs = useDiffs(name, comparison);
  const counts = useCounts(name, comparison, files);
  return files.length > 0 ? <DiffView {...{ files, diffs, counts, isAlwaysSplit }} /> : <>{empty}</>;
}

export function ComparisonView(props: Props) {
  const resource = useChanges(props.name, props.comparison);
  return resource.data ? (
    <Files {...props} files={resource.data.files} />
  ) : (
    <Pending resource={resource} what="the diff" />
  );
}
