// Rolling back, and forking.
import { useState } from "preact/hooks";
import type { Turn } from "../api-types";
import { act } from "../review/choice";
import { call } from "../server/client";
import { sandboxes } from "../server/live";
import { FileStatus } from "../widgets/badges";
import { Confirm, ItemList, TextField } from "../widgets/dialog";
import { Code } from "../widgets/text";
import { toast } from "../widgets/toasts";

export const BEFORE_ROLLBACK = "before-rollback";

const rollBack = (name: string, to: { turn: number } | { label: string }) =>
  act(name, () => call("POST /api/sandboxes/:name/rollback", name, to));

/** `later` are the turns after `turn`. */
export function RollbackDialog({ name, turn, later }: { name: string; turn: Turn; later: Turn[] }) {
  const paths = new Map(
    [turn, ...later].flatMap(({ files }) => files.map((file) => [file.path, file] as const)),
  );
  const turns =
    later.length > 0 ? `turns ${turn.number} to ${turn.number + later.length}` : `turn ${turn.number}`;
  const run = async () => {
    const { messages } = await rollBack(name, { turn: turn.number });
    toast("success", `Rolled back to before turn ${turn.number}`, messages);
  };
  return (
    <Confirm destructive title={`Roll back to before turn ${turn.number}`} action="Roll back" run={run}>
      <p>
        This takes back {turns} in <Code>{name}</Code>, and every change to its files since. Your own files
        are not touched, and the agent is not told.
      </p>
      <ItemList items={[...paths.values()]}>
        {({ status, path }) => (
          <>
            <FileStatus status={status} />
            <Code>{path}</Code>
          </>
        )}
      </ItemList>
      <p class="muted">The present state is kept until the next rollback, so you can undo this.</p>
    </Confirm>
  );
}

export function UndoRollbackDialog({ name }: { name: string }) {
  const run = async () => {
    const { messages } = await rollBack(name, { label: BEFORE_ROLLBACK });
    toast("success", "Undid the rollback", messages);
  };
  return (
    <Confirm destructive title="Undo the last rollback" action="Undo the rollback" run={run}>
      <p>
        This returns <Code>{name}</Code> to its state just before the last rollback, and so takes back all
        that it has done since. Your own files are not touched.
      </p>
    </Confirm>
  );
}

function unusedName(name: string) {
  let number = 2;
  while (sandboxes.value?.has(`${name}-${number}`)) number++;
  return `${name}-${number}`;
}

export function ForkDialog({ name, turn }: { name: string; turn?: number }) {
  const [fork, setFork] = useState(() => unusedName(name));
  const run = async () => {
    await call("POST /api/sandboxes/:name/fork", name, { name: fork, turn });
    toast("success", `Created ${fork}`, [`To start an agent there, pass --name ${fork}`]);
  };
  return (
    <Confirm title={turn ? `Fork before turn ${turn}` : "Fork the sandbox"} action="Fork" run={run}>
      <p>
        The new sandbox starts with the files as they {turn ? `were before turn ${turn}` : "are now"}.{" "}
        <Code>{name}</Code> stays as it is.
      </p>
      <TextField value={fork} onChange={setFork}>
        Name
      </TextField>
    </Confirm>
  );
}
