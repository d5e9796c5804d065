// Discard, sync and undo.
import { useState } from "preact/hooks";
import type { Resolution, Sandbox, UndoResult } from "../api-types";
import { plural } from "../format";
import { call } from "../server/client";
import { fromHome } from "../server/live";
import { FileStatus } from "../widgets/badges";
import { Checkbox, Choices, Confirm, ItemList, Note, openDialog } from "../widgets/dialog";
import { Icon } from "../widgets/icon";
import { Code, Text } from "../widgets/text";
import { toast } from "../widgets/toasts";
import { act, type Choice, ChoiceSummary, describe, shownOf } from "./choice";

export function DiscardDialog({ choice }: { choice: Choice }) {
  const { name } = choice.sandbox;
  const discard = async () => {
    const request = { files: choice.targets.map(shownOf), git: choice.git?.version };
    const result = await act(name, () => call("POST /api/sandboxes/:name/discard", name, request));
    choice.onDone();
    const done = `Discarded ${describe(choice)}`;
    if (result.in_use.length > 0) toast("warning", "Not all of it was discarded", result.messages);
    else if (result.still_in_git.length > 0) toast("warning", `${done}, but not from git`, result.messages);
    else toast("success", done, result.messages);
  };
  return (
    <Confirm
      destructive
      title="Discard the sandbox's work"
      action={`Discard ${describe(choice)}`}
      run={discard}
    >
      <p>
        This deletes these changes from <Code>{name}</Code>, and Undo does not bring them back. Your own files
        are not touched.
      </p>
      <ChoiceSummary choice={choice} />
    </Confirm>
  );
}

export function SyncDialog({ sandbox: { name, workspace } }: { sandbox: Sandbox }) {
  const [resolution, setResolution] = useState<Resolution>();
  const sync = async () => {
    const result = await act(name, () => call("POST /api/sandboxes/:name/sync", name, { resolution }));
    if (!result.synced) {
      const paths = [...result.conflicts, ...result.conflicting_refs].map(({ path }) => path);
      throw new Error(`Nothing was synced, because of conflicts in ${paths.join(", ")}`);
    }
    toast("success", `Synced ${name}`, result.messages);
  };
  return (
    <Confirm title="Sync the sandbox" action="Sync" run={sync}>
      <p>
        This merges your changes and commits in <Code>{fromHome(workspace)}</Code> into the sandbox. Your own
        files are not touched. If it rewrites the sandbox's work, it first saves the checkpoint{" "}
        <Code>before-sync</Code>.
      </p>
      <h3>If there are conflicts</h3>
      <Choices<Resolution | undefined>
        value={resolution}
        onChange={setResolution}
        options={[
          [undefined, "Stop, and change nothing"],
          ["markers", "Write conflict markers, for the agent to resolve"],
          ["overwrite", "Overwrite the sandbox's version with mine"],
        ]}
      />
    </Confirm>
  );
}

function UndoDialog({ name, id, plan }: { name: string; id: string; plan: UndoResult }) {
  const [force, setForce] = useState(false);
  const undo = async () => {
    const result = await act(name, () => call("POST /api/sandboxes/:name/undo", name, { id, force }));
    if (!result.undone) throw new Error(["Nothing was undone.", ...result.messages].join("\n"));
    toast("success", "Undid the last apply");
  };
  return (
    <Confirm
      destructive
      title="Undo the last apply"
      action="Undo the apply"
      disabled={plan.conflicts.length > 0 && !force}
      run={undo}
    >
      <p>This puts your files back as they were before it. The changes do not return to the sandbox.</p>
      <ItemList items={plan.refs}>
        {(ref) => (
          <>
            <Icon name="branch" />
            <Code>{ref.name}</Code>
          </>
        )}
      </ItemList>
      <ItemList items={plan.paths}>
        {({ status, path }) => (
          <>
            <FileStatus status={status} />
            <Code>{path}</Code>
          </>
        )}
      </ItemList>
      {plan.conflicts.length > 0 && (
        <Note tone="failure">
          <p>You have edited {plural(plan.conflicts.length, "file")} since the apply.</p>
          <ItemList items={plan.conflicts}>{({ path }) => <Text kind="code">{path}</Text>}</ItemList>
          <Checkbox value={force} onChange={setForce}>
            Overwrite my edits. A copy stays in Cordon's state directory.
          </Checkbox>
        </Note>
      )}
    </Confirm>
  );
}

export async function offerUndo(name: string) {
  const plan = await call("GET /api/sandboxes/:name/undo", name, {});
  if (plan.id === null) toast("warning", `There is no apply of ${name} to undo`);
  else openDialog(<UndoDialog name={name} id={plan.id} plan={plan} />);
}
