// The review of a sandbox's staged changes.
import { useMemo, useState } from "preact/hooks";
import type { Changes, Comparison, ReviewFile, Sandbox } from "../api-types";
import { totalOf, useChanges, useCounts, useTreeOrder } from "../diff/changes";
import { DiffView, LayoutButton } from "../diff/diff-view";
import { useDiffs } from "../diff/diffs";
import type { Actions, Target } from "../diff/file-block";
import { number, plural } from "../format";
import { useShortcuts } from "../keys";
import { apply, ApplyDialog, BranchDialog } from "../review/apply";
import { type Choice, withNeeded } from "../review/choice";
import { DiscardDialog, offerUndo, SyncDialog } from "../review/dialogs";
import { useUpdates } from "../review/updates";
import { fromHome } from "../server/live";
import { useSteady } from "../steady";
import { LineCounts, Tag } from "../widgets/badges";
import { attempt, Button, GuardedButton } from "../widgets/button";
import { openDialog } from "../widgets/dialog";
import { Icon } from "../widgets/icon";
import { Search } from "../widgets/search";
import { Empty, Pending } from "../widgets/states";
import { Code, Message, Text } from "../widgets/text";

export function ChangesScreen({ sandbox }: { sandbox: Sandbox }) {
  const [comparison, setComparison] = useState<Comparison>({});
  const resource = useChanges(sandbox.name, comparison);
  const changes = useSteady(resource.data);
  const error = useSteady(resource.error ?? null);
  if (!changes) return <Pending resource={resource} what="the changes" />;
  return <Review {...{ sandbox, comparison, setComparison, changes, error }} />;
}

type Kind = "risky" | "conflict" | "updated";

function useFilter(all: ReviewFile[], updated: ReadonlySet<string>) {
  const [query, setQuery] = useState("");
  const [chosen, setChosen] = useState<Kind>();
  const kinds = useMemo(
    () => ({
      conflict: all.filter((file) => file.conflict),
      risky: all.filter((file) => file.risk),
      updated: all.filter((file) => updated.has(file.id)),
    }),
    [all, updated],
  );
  const kind = chosen && kinds[chosen].length > 0 ? chosen : undefined;
  const files = useMemo(
    () => (kind ? kinds[kind] : all).filter(({ path }) => path.toLowerCase().includes(query.toLowerCase())),
    [all, kinds, kind, query],
  );
  const chip = (each: Kind, tone: string, label: string) =>
    kinds[each].length > 0 && (
      <button
        type="button"
        class={`tag ${tone}`}
        title="Show only these"
        aria-pressed={kind === each}
        onClick={() => setChosen(kind === each ? undefined : each)}
      >
        {label}
      </button>
    );
  return {
    files,
    search: <Search group="Changes" label="Filter files" value={query} onChange={setQuery} />,
    chips: [
      chip("conflict", "failure", plural(kinds.conflict.length, "conflict")),
      chip("risky", "warning", `${number(kinds.risky.length)} risky`),
      chip("updated", "accent", `${number(kinds.updated.length)} updated`),
    ],
  };
}

function Remarks({ changes: { suspect, git }, error }: { changes: Changes; error: string | null }) {
  return (
    <div class="remarks">
      {error !== null && (
        <p class="failure" role="alert">
          <Icon name="alert" />
          <Message>{`this list may be out of date: ${error}`}</Message>
        </p>
      )}
      {suspect && (
        <p class="failure">
          <Icon name="alert" />
          The machine went down before these changes reached the disk, so they may be incomplete.
        </p>
      )}
      {git && (
        <p>
          <Icon name="branch" />
          <Text>{git.summary.join(" · ")}</Text>
          {git.risky && <Tag tone="warning">risky</Tag>}
        </p>
      )}
      {git?.refs.map(
        ({ name, conflict }) =>
          conflict && (
            <p class="failure">
              <Icon name="alert" />
              <Text>{`Conflict in ${name}: ${conflict}`}</Text>
            </p>
          ),
      )}
    </div>
  );
}

interface Props {
  sandbox: Sandbox;
  comparison: Comparison;
  setComparison: (comparison: Comparison) => void;
  changes: Changes;
  error: string | null;
}

function Review({ sandbox, comparison, setComparison, changes, error }: Props) {
  const diffs = useDiffs(sandbox.name, comparison);
  const all = useTreeOrder(changes.files);
  const counts = useCounts(sandbox.name, comparison, all);
  const { updated, markSeen, expectChange } = useUpdates(all);
  const { files, search, chips } = useFilter(all, updated);
  const isFiltered = files.length < all.length;
  const isEmpty = all.length === 0 && !changes.git;
  const hasChoice = isFiltered ? files.length > 0 : !isEmpty;

  const choiceOf = (targets: Target[]): Choice => ({
    sandbox,
    targets,
    git: null,
    isSuspect: changes.suspect,
    updated,
    onDone: () => targets.forEach(({ file, hunk }) => hunk && expectChange(file)),
  });
  const targetsOf = (files: ReviewFile[]) => files.map((file) => ({ file, version: diffs.versionOf(file) }));
  const everything = (): Choice => ({ ...choiceOf(targetsOf(all)), git: changes.git });
  const listed = () => (isFiltered ? choiceOf(targetsOf(files)) : everything());
  const toApply = (choice: Choice) => withNeeded(choice, "apply_needs", all, targetsOf);
  const toDiscard = (choice: Choice) => withNeeded(choice, "discard_needs", all, targetsOf);

  const actions: Actions = {
    apply: (target, isSure) => {
      const { id, risk, conflict } = target.file;
      const choice = toApply(choiceOf([target]));
      const isPlain = !risk && !conflict && choice.targets.length === 1;
      if (isSure && isPlain && !changes.suspect && !updated.has(id)) return apply(choice, {});
      openDialog(<ApplyDialog choice={choice} marked={diffs.loaded.value.get(id)?.diff?.marked} />);
    },
    discard: (target) => openDialog(<DiscardDialog choice={toDiscard(choiceOf([target]))} />),
  };
  const applyAll = () => openDialog(<ApplyDialog choice={toApply(listed())} />);
  const discardAll = () => openDialog(<DiscardDialog choice={toDiscard(listed())} />);
  const toBranch = () => openDialog(<BranchDialog choice={everything()} />);
  const sync = () => openDialog(<SyncDialog sandbox={sandbox} />);
  const undo = () => offerUndo(sandbox.name);
  useShortcuts("Changes", [
    hasChoice && { keys: ["A"], label: "Apply all that is listed", run: applyAll },
    hasChoice && { keys: ["X"], label: "Discard all that is listed", run: discardAll },
    !isEmpty && { keys: ["b"], label: "Apply to a branch", run: toBranch },
    { keys: ["s"], label: "Sync", run: sync },
    { keys: ["u"], label: "Undo the last apply", run: () => void attempt(undo) },
    updated.size > 0 && { keys: ["m"], label: "Mark updated files as seen", run: markSeen },
  ]);

  const scope = isFiltered ? number(files.length) : "all";
  const remarks = <Remarks changes={changes} error={error} />;
  return (
    <>
      <div class="toolbar">
        <div class="toolbar-summary">
          <strong>{plural(all.length, "file")}</strong>
          {counts && <LineCounts {...totalOf(counts)} />}
          {chips}
          {(comparison.all === true || all.some((file) => file.folded !== undefined)) && (
            <Button
              small
              kind="quiet"
              pressed={comparison.all === true}
              onClick={() => setComparison({ all: !comparison.all })}
            >
              List ignored files
            </Button>
          )}
          {updated.size > 0 && (
            <Button small kind="quiet" onClick={markSeen}>
              Mark as seen
            </Button>
          )}
        </div>
        <div class="toolbar-actions">
          <LayoutButton />
          <Button kind="quiet" icon="sync" title="Merge your changes into the sandbox (s)" onClick={sync}>
            Sync
          </Button>
          <Button kind="quiet" icon="undo" title="Undo the last apply (u)" onClick={undo}>
            Undo
          </Button>
          <GuardedButton disabled={!hasChoice} onClick={discardAll}>
            Discard {scope}
          </GuardedButton>
          <GuardedButton
            icon="branch"
            title="Take the work as a branch (b)"
            disabled={isEmpty}
            onClick={toBranch}
          >
            To a branch
          </GuardedButton>
          <GuardedButton kind="primary" disabled={!hasChoice} onClick={applyAll}>
            Apply {scope}
          </GuardedButton>
        </div>
      </div>
      {all.length > 0 ? (
        <DiffView {...{ files, diffs, counts, updated, actions }} sidebar={search} heading={remarks} />
      ) : (
        <>
          {remarks}
          <Empty icon="check" title={isEmpty ? "Nothing to review" : "No files have changed"}>
            <p>
              What the sandbox changes in <Code>{fromHome(sandbox.workspace)}</Code> appears here as it
              happens.
            </p>
          </Empty>
        </>
      )}
    </>
  );
}
