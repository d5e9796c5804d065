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
  choice.onDone();
  const isWhole = result.held.length + result.held_refs.length + result.marked.length === 0;
  const where = options.branch === undefined ? "" : ` to the branch ${options.branch}`;
  if (isWhole) toast("success", `Applied ${describe(choice)}${where}`);
  else toast("warning", "Applied, but some of it needs you", result.messages);
}

const riskyOf = ({ targets }: Choice) => targets.filter(({ file }) => file.risk);

function Risks({
  choice,
  value,
  onChange,
}: {
  choice: Choice;
  value: boolean;
  onChange: (value: boolean) => void;
}) {
  const risky = riskyOf(choice);
  if (risky.length === 0 && !choice.git?.risky) return null;
  return (
    <Note tone="warning">
      <ItemList items={risky}>
        {({ file }) => (
          <span>
            <Code>{file.path}</Code>: <Text>{file.risk ?? ""}</Text>
          </span>
        )}
      </ItemList>
      {choice.git?.risky && <p>Some of git's own changes are risky.</p>}
      <Checkbox value={value} onChange={onChange}>
        Apply risky changes too. They can run code outside the sandbox.
      </Checkbox>
    </Note>
  );
}

function Suspect({
  choice,
  value,
  onChange,
}: {
  choice: Choice;
  value: boolean;
  onChange: (value: boolean) => void;
}) {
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

export function ApplyDialog({ choice, marked }: { choice: Choice; marked?: string }) {
  const [risky, setRisky] = useState(false);
  const [force, setForce] = useState(false);
  const [resolution, setResolution] = useState<Resolution>();
  const conflicts = choice.targets.filter(({ file }) => file.conflict);
  const isTaken = (target: Target) =>
    (risky || !target.file.risk) && (!target.file.conflict || resolves(target, resolution));
  const targets = choice.targets.filter(isTaken);
  const waiting = choice.targets.filter((target) => !isTaken(target));
  const taken = { ...choice, targets };
  const isEmpty = targets.length === 0 && !choice.git;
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
      <Risks choice={choice} value={risky} onChange={setRisky} />
      <Suspect choice={choice} value={force} onChange={setForce} />
    </Confirm>
  );
}
