// The timeline: each turn with its diff, its commands and its network decisions.
import { useCallback, useEffect, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Sandbox, Turn } from "../api-types";
import { ComparisonView } from "../diff/comparison-view";
import { LayoutButton } from "../diff/diff-view";
import { duration, number, plural } from "../format";
import { neighbour, useShortcuts } from "../keys";
import { linkTo } from "../route";
import { call } from "../server/client";
import { useResource } from "../server/resource";
import { useSteady } from "../steady";
import { useStore } from "../store";
import { Age, FileStatus, LineCounts, Tag } from "../widgets/badges";
import { Button, GuardedButton } from "../widgets/button";
import { ItemList, openDialog } from "../widgets/dialog";
import { isNarrow } from "../widgets/hooks";
import { Empty, Pending } from "../widgets/states";
import { Code, Text } from "../widgets/text";
import { Decisions, isDenied } from "./decisions";
import type { ScreenProps } from "./sandbox";
import { BEFORE_ROLLBACK, ForkDialog, RollbackDialog, UndoRollbackDialog } from "./turn-dialogs";

const titleOf = (turn: Turn) => turn.prompt ?? turn.commands[0]?.line ?? `Turn ${turn.number}`;

function Entry({ name, turn, isCurrent }: { name: string; turn: Turn; isCurrent: boolean }) {
  const element = useRef<HTMLLIElement>(null);
  const narrow = useStore(isNarrow);
  useEffect(() => {
    if (isCurrent) element.current?.scrollIntoView({ block: "nearest", inline: "center" });
  }, [isCurrent, narrow]);
  const denials = turn.decisions.filter(isDenied).length;
  return (
    <li ref={element}>
      <a href={linkTo(name, "turns", turn.number)} aria-current={isCurrent}>
        <span class="turn-number">{turn.number}</span>
        <span class="turn-prompt">
          <Text>{titleOf(turn).slice(0, 300).replaceAll("\n", " ")}</Text>
        </span>
        <span class="facts">
          {turn.ended === null ? (
            <span class="activity working">ongoing</span>
          ) : (
            <span>{plural(turn.file_count, "file")}</span>
          )}
          <LineCounts {...turn.lines} />
          {denials > 0 && <span class="denials">{number(denials)} denied</span>}
        </span>
      </a>
    </li>
  );
}

function Record({ sandbox, turn: { commands, decisions } }: { sandbox: Sandbox; turn: Turn }) {
  return (
    <div class="turn-record">
      <section aria-label="Commands" tabIndex={0}>
        <h3>
          Commands <span class="count">{commands.length || "none"}</span>
        </h3>
        <ul class="commands">
          {commands.map(({ line, count, reported }) => (
            <li title={reported ? "As the agent reported it" : "Started by Cordon"}>
              <span class="text-code">
                <Text kind="code" multiline>
                  {line}
                </Text>
                {count > 1 && <span class="count"> ×{number(count)}</span>}
              </span>
            </li>
          ))}
        </ul>
      </section>
      <section aria-label="Network" tabIndex={0}>
        <h3>
          Network <span class="count">{decisions.length || "none"}</span>
        </h3>
        <Decisions
          sandbox={sandbox}
          decisions={[...decisions.filter(isDenied), ...decisions.filter((each) => !isDenied(each))]}
        />
      </section>
    </div>
  );
}

function TurnDiff({ name, turn }: { name: string; turn: Turn }) {
  const comparison = useMemo(() => ({ turn: turn.number }), [turn.number]);
  if (turn.has_checkpoint) {
    const empty = (
      <Empty
        icon="check"
        title={`This turn ${turn.ended === null ? "has changed no files yet" : "changed no files"}`}
      />
    );
    return <ComparisonView name={name} comparison={comparison} empty={empty} />;
  }
  return (
    <Empty icon="clock" title="This turn's diff is no longer kept">
      <p>Old turns are thinned to save disk space.</p>
      <ItemList items={turn.files}>
        {({ status, path }) => (
          <>
            <FileStatus status={status} />
            <Code>{path}</Code>
          </>
        )}
      </ItemList>
    </Empty>
  );
}

function Details({ sandbox, turn, later }: { sandbox: Sandbox; turn: Turn; later: Turn[] }) {
  const { name } = sandbox;
  const rollBack = () => openDialog(<RollbackDialog name={name} turn={turn} later={later} />);
  const fork = () => openDialog(<ForkDialog name={name} turn={turn.number} />);
  useShortcuts("Turns", [
    turn.has_checkpoint && { keys: ["R"], label: "Roll back to before this turn", run: rollBack },
    turn.has_checkpoint && { keys: ["f"], label: "Fork before this turn", run: fork },
  ]);
  return (
    <article class="turn" aria-label={`Turn ${turn.number}`}>
      <header>
        <div>
          <h2>
            <Text multiline>{turn.prompt ?? `Turn ${turn.number}`}</Text>
          </h2>
          <p class="facts">
            <Age since={turn.started} />
            {turn.ended !== null && turn.ended - turn.started >= 1 && (
              <span>took {duration(turn.ended - turn.started)}</span>
            )}
            {turn.git && <Tag>moved a branch</Tag>}
          </p>
        </div>
        <div class="actions">
          <LayoutButton />
          {sandbox.checkpoints.includes(BEFORE_ROLLBACK) && (
            <Button kind="quiet" onClick={() => openDialog(<UndoRollbackDialog name={name} />)}>
              Undo rollback
            </Button>
          )}
          <Button
            icon="branch"
            title="Fork before this turn (f)"
            disabled={!turn.has_checkpoint}
            onClick={fork}
          >
            Fork
          </Button>
          <GuardedButton
            icon="undo"
            title="Roll back to before this turn (Shift R)"
            disabled={!turn.has_checkpoint}
            onClick={rollBack}
          >
            Roll back
          </GuardedButton>
        </div>
      </header>
      <Record sandbox={sandbox} turn={turn} />
      <TurnDiff name={name} turn={turn} />
    </article>
  );
}

export function TurnsScreen({ sandbox, detail }: ScreenProps) {
  const { name } = sandbox;
  const load = useCallback(
    (signal: AbortSignal) => call("GET /api/sandboxes/:name/history", name, {}, signal),
    [name],
  );
  const resource = useResource(load, "log", name);
  const turns = useSteady(resource.data)?.turns.toReversed();
  const index = Math.max(0, turns?.findIndex((turn) => `${turn.number}` === detail) ?? 0);
  const current = turns?.[index];
  const show = useCallback(
    (number?: number) => number && location.replace(linkTo(name, "turns", number)),
    [name],
  );
  // The address names the turn, so that a new turn does not replace the one being read.
  useLayoutEffect(() => void show(current?.number), [show, current?.number, detail]);
  useShortcuts("Turns", [
    turns && {
      keys: ["]", "["],
      label: "Older, newer turn",
      repeats: true,
      run: (key) => show(neighbour(turns, index, key)?.number),
    },
  ]);

  if (!turns) return <Pending resource={resource} what="the turns" />;
  if (!current) {
    return (
      <Empty icon="clock" title="No turns yet">
        <p>Each prompt to an agent starts a turn. For any other program, a pause in its writes ends one.</p>
      </Empty>
    );
  }
  return (
    <div class="turns">
      <ol class="timeline" aria-label="Turns">
        {turns.map((turn) => (
          <Entry key={turn.number} name={name} turn={turn} isCurrent={turn === current} />
        ))}
      </ol>
      <Details key={current.number} sandbox={sandbox} turn={current} later={turns.slice(0, index)} />
    </div>
  );
}
