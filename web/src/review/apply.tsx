// Applying: to the user's files, or as a branch.
import { useState } from "preact/hooks";
import type { ApplyRequest, Resolution } from "../api-types";
import type { Target } from "../diff/file-block";
import { plural } from "../format";
import { call } from "../server/client";
import { fromHome } from "../server/live";
import { Checkbox, Choices, Confirm, ItemList, Note, TextField } from "../widgets/dialog";
import { Code, Text } from "../widgets/text";
import { toast } from "../widgets/toasts";
import { act, type Choice, ChoiceSummary, describe, shownOf } from "./choice";

export async function apply(
  choice: Choice,
  options: Omit<ApplyRequest, "files" | "git">,
  resolution?: Resolution,
) {
  const { sandbox, targets, git } = choice;
  const files = targets.map((target) => ({
    ...shownOf(target),
    resolution: target.file.conflict ? resolution : undefined,
  }));
  const request = { ...options, files, git: git?.version };
  const result = await act(sandbox.name, () =>
    call("POST /api/sandboxes/:name/apply", sandbox.name, request),
  );
  if (result.conflicts.length + result.conflicting_refs.length > 0) {
    throw new Error(["Nothing was applied, because of conflicts.", ...result.messages].join("\n"));
  }
  if (result.applied.length + result.applied_refs.length === 0) {
    toast("warning", "Nothing was applied", result.messages);
    return;
  }
  choice.onDone();
  const { held, held_refs, marked, left_staged } = result;
  const isBranch = options.branch !== undefined;
  if (git && !isBranch && !result.git_applied) {
    toast("warning", "Applied, but some of git's changes stay in the sandbox", result.messages);
  } else if (held.length + held_refs.length + marked.length + left_staged.length > 0) {
    toast("warning", "Applied, but some of it needs you", result.messages);
  } else {
    toast("success", `Applied ${describe(choice)}${isBranch ? ` to the branch ${options.branch}` : ""}`);
  }
}

/** The risky files, in the work tree or only in git. */
const risksOf = ({ targets, git }: Choice) => [
  ...targets.flatMap(({ file: { path, risk } }) => (risk ? [{ path, risk }] : [])),
  ...(git?.unshown ?? []).flatMap(({ path, risk, in: place }) =>
    risk ? [{ path, risk: `${risk} (in ${place})` }] : [],
  ),
];

function RiskList({ choice }: { choice: Choice }) {
  return (
    <ItemList items={risksOf(choice)}>
      {({ path, risk }) => (
        <span>
          <Code>{path}</Code>: <Text>{risk}</Text>
        </span>
      )}
    </ItemList>
  );
}

interface Question {
  choice: Choice;
  value: boolean;
  onChange: (value: boolean) => void;
}

function Risks({ choice, value, onChange }: Question) {
  if (risksOf(choice).length === 0 && !choice.git?.risky) return null;
  return (
    <Note tone="warning">
      <RiskList choice={choice} />
      {choice.git?.risky && <p>Some of git's changes are risky, so all of them wait for this.</p>}
      <Checkbox value={value} onChange={onChange}>
        Apply risky changes too. They can run code outside the sandbox.
      </Checkbox>
    </Note>
  );
}

function Unshown({ choice, value, onChange }: Question) {
  const files = choice.git?.unshown ?? [];
  if (files.length === 0) return null;
  return (
    <Note tone="warning">
      <p>Git's changes bring versions of these files that the diffs do not show:</p>
      <ItemList items={files}>
        {(file) => (
          <span>
            <Code>{file.path}</Code> <Text>{`in ${file.in}`}</Text>
          </span>
        )}
      </ItemList>
      <Checkbox value={value} onChange={onChange}>
        Leave git's changes in the sandbox
      </Checkbox>
    </Note>
  );
}

function Suspect({ choice, value, onChange }: Question) {
  if (!choice.isSuspect) return null;
  return (
    <Note tone="failure">
      <p>The machine went down before these changes reached the disk, so they may be incomplete.</p>
      <Checkbox value={value} onChange={onChange}>
        Apply them anyway
      </Checkbox>
    </Note>
  );
}

const RESOLUTIONS: [Resolution, string][] = [
  ["markers", "Write conflict markers into my files"],
  ["overwrite", "Overwrite my version with the sandbox's"],
];

const resolves = ({ file }: Target, resolution?: Resolution) =>
  !!resolution && !!file.resolutions?.includes(resolution);

/** The first conflict of a merge, from its opening marker to its closing one. */
function firstConflict(marked = "") {
  const start = marked.indexOf("<<<<<<<");
  const end = marked.indexOf("\n", marked.indexOf("\n>>>>>>>", start) + 1);
  return start < 0 ? "" : marked.slice(start, end < 0 ? undefined : end);
}

/** Leaves out the files that need one that is missing. */
function withoutIncomplete(targets: Target[]): Target[] {
  const ids = new Set(targets.map(({ file }) => file.id));
  const complete = targets.filter(({ file }) => (file.apply_needs ?? []).every((id) => ids.has(id)));
  return complete.length === targets.length ? targets : withoutIncomplete(complete);
}

export function ApplyDialog({ choice, marked }: { choice: Choice; marked?: string }) {
  const [risky, setRisky] = useState(false);
  const [force, setForce] = useState(false);
  const [resolution, setResolution] = useState<Resolution>();
  const [leavesGit, setLeavesGit] = useState(false);
  const conflicts = choice.targets.filter(({ file }) => file.conflict);
  const isTaken = (target: Target) =>
    (risky || !target.file.risk) && (!target.file.conflict || resolves(target, resolution));
  const targets = withoutIncomplete(choice.targets.filter(isTaken));
  const kept = new Set(targets);
  const waiting = choice.targets.filter((target) => !kept.has(target));
  const taken = { ...choice, targets, git: leavesGit ? null : choice.git };
  const isEmpty = targets.length === 0 && !taken.git;
  const resolutions = RESOLUTIONS.filter(([each]) => conflicts.some((target) => resolves(target, each)));
  return (
    <Confirm
      title="Apply to your files"
      action={isEmpty ? "Apply" : `Apply ${describe(taken)}`}
      disabled={isEmpty || (choice.isSuspect && !force)}
      run={() => apply(taken, { risky, force }, resolution)}
    >
      <p>
        This writes to <Code>{fromHome(choice.sandbox.workspace)}</Code>. Undo can take it back.
      </p>
      <ChoiceSummary choice={choice} waiting={waiting} />
      <Unshown choice={choice} value={leavesGit} onChange={setLeavesGit} />
      <Risks choice={choice} value={risky} onChange={setRisky} />
      {conflicts.length > 0 && (
        <Note tone="failure">
          <p>You and the sandbox have both changed {plural(conflicts.length, "file")}:</p>
          <ItemList items={conflicts}>{({ file }) => <Code>{file.path}</Code>}</ItemList>
          {firstConflict(marked) && (
            <pre>
              <Text multiline>{firstConflict(marked)}</Text>
            </pre>
          )}
          <Choices<Resolution | undefined>
            value={resolution}
            onChange={setResolution}
            options={[[undefined, "Leave conflicts in the sandbox"], ...resolutions]}
          />
          {resolution === "overwrite" && (
            <p>
              This replaces each whole file. It erases all of your own edits there, also those that do not
              conflict and are not shown here. Undo brings them back.
            </p>
          )}
        </Note>
      )}
      <Suspect choice={choice} value={force} onChange={setForce} />
    </Confirm>
  );
}

export function BranchDialog({ choice }: { choice: Choice }) {
  const [branch, setBranch] = useState(`cordon/${choice.sandbox.name}`);
  const [risky, setRisky] = useState(false);
  const [force, setForce] = useState(false);
  return (
    <Confirm
      title="Apply to a branch"
      action="Create the branch"
      disabled={choice.isSuspect && !force}
      run={() => apply(choice, { branch, risky, force })}
    >
      <p>
        The sandbox's work becomes a branch of <Code>{fromHome(choice.sandbox.workspace)}</Code>. Your files
        and your current branch stay as they are.
      </p>
      <TextField value={branch} onChange={setBranch}>
        Branch
      </TextField>
      <ChoiceSummary choice={choice} />
      {risksOf(choice).length > 0 && (
        <Note tone="warning">
          <p>The branch takes risky files too. Review them before you check it out.</p>
          <RiskList choice={choice} />
        </Note>
      )}
      {choice.git?.risky_refs && (
        <Note tone="warning">
          <Checkbox value={risky} onChange={setRisky}>
            Take the risky commits too. Checking them out can overwrite your secrets with placeholders.
          </Checkbox>
        </Note>
      )}
      <Suspect choice={choice} value={force} onChange={setForce} />
    </Confirm>
  );
}
