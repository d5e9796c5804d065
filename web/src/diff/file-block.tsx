// One file of a diff: its header, its notes, and the rows of it that are on the screen.
import type { FileDiff, Hunk, ReviewFile } from "../api-types";
import { baseName } from "../format";
import { Button, GuardedButton } from "../widgets/button";
import { FileStatus, LineCounts, Tag } from "../widgets/badges";
import { Icon } from "../widgets/icon";
import { Text, visible } from "../widgets/text";
import { type Block, type Body, heightOf } from "./blocks";
import type { Counts } from "./changes";
import type { Diffs } from "./diffs";
import { useColours } from "./highlighter";
import { Images } from "./images";
import { Line } from "./line";
import { indexAt } from "./rows";

/** A file, or one of its hunks, in the version that is on the screen. */
export interface Target {
  file: ReviewFile;
  version: string;
  hunk?: { index: number; content: Hunk };
}

export interface Actions {
  /** With `isSure`, a change that needs no decision is applied at once. */
  apply: (target: Target, isSure: boolean) => unknown;
  discard: (target: Target) => void;
}

export function targetOf({ file, body }: Block, index?: number): Target {
  const diff: FileDiff | undefined = "diff" in body ? body.diff : undefined;
  const content = index !== undefined && diff?.splits ? diff.hunks[index] : undefined;
  return {
    file,
    version: diff?.version ?? file.version,
    hunk: content && index !== undefined ? { index, content } : undefined,
  };
}

export function linesOf({ new_start, lines }: Hunk) {
  const count = lines.filter((line) => !line.startsWith("-")).length;
  return count > 1 ? `lines ${new_start}–${new_start + count - 1}` : `line ${new_start}`;
}

function ActionButtons({ actions, target }: { actions: Actions; target: Target }) {
  const what = target.hunk ? " hunk" : "";
  return (
    <span class="actions">
      <GuardedButton small kind="quiet" onClick={() => actions.discard(target)}>
        Discard{what}
      </GuardedButton>
      <GuardedButton small kind={target.hunk && "quiet"} onClick={() => actions.apply(target, true)}>
        {target.file.conflict ? "Resolve" : `Apply${what}`}
      </GuardedButton>
    </span>
  );
}

interface Props {
  block: Block;
  diffs: Diffs;
  /** The part of the list that is to be drawn. */
  from: number;
  to: number;
  counts: Counts[string] | undefined;
  isCurrent: boolean;
  currentHunk?: number;
  isUpdated: boolean;
  actions?: Actions;
  onPoint: () => void;
  onToggle: () => void;
}

function Rows({
  block,
  body,
  from,
  to,
  currentHunk,
  actions,
}: Props & { body: Extract<Body, { kind: "text" }> }) {
  const colours = useColours(block.file.path, body.diff);
  const origin = block.top + block.bodyTop;
  const rows = body.rows.slice(indexAt(body.rows, from - origin), indexAt(body.rows, to - origin) + 1);
  const hasHunkActions = body.diff.splits && body.diff.hunks.length > 1;
  return (
    <div class="rows" style={{ paddingTop: `${rows[0]?.top ?? 0}px`, minHeight: `${heightOf(body)}px` }}>
      {rows.map((row) =>
        row.kind === "line" ? (
          <Line key={row.top} cells={row.cells} height={row.height} colours={colours} />
        ) : (
          <div key={`${row.top} ${body.diff.version}`} class="hunk" aria-current={row.index === currentHunk}>
            <span>{linesOf(row.hunk)}</span>
            {actions && hasHunkActions && (
              <ActionButtons actions={actions} target={targetOf(block, row.index)} />
            )}
          </div>
        ),
      )}
    </div>
  );
}

function FileBody(props: Props) {
  const { file, body } = props.block;
  switch (body.kind) {
    case "closed":
      return null;
    case "loading":
      return <div class="file-loading" role="progressbar" aria-label="Loading" />;
    case "text":
      return <Rows {...props} body={body} />;
    case "image":
      return <Images file={file} diffs={props.diffs} diff={body.diff} />;
    default:
      return (
        <div class="file-message">
          <Text>{body.text}</Text>
          {body.kind === "large" && (
            <Button small onClick={props.onToggle}>
              Show
            </Button>
          )}
          {body.kind === "failed" && (
            <Button small onClick={() => props.diffs.forget(file.id)}>
              Try again
            </Button>
          )}
        </div>
      );
  }
}

export function FileBlock(props: Props) {
  const { block, counts, actions } = props;
  const { file } = block;
  const name = baseName(file.path);
  const path = visible(file.path);
  const target = targetOf(block);
  return (
    <section
      class="file"
      aria-label={path}
      aria-current={props.isCurrent}
      style={{ minHeight: `${block.height}px` }}
      onPointerDown={props.onPoint}
    >
      <header>
        <button
          type="button"
          class="file-title"
          title={path}
          aria-expanded={block.body.kind !== "closed"}
          onClick={props.onToggle}
        >
          <Icon name="chevron" />
          <FileStatus status={file.status} />
          <span class="directory">
            <Text kind="name">{file.path.slice(0, -name.length)}</Text>
          </span>
          <span class="name">
            <Text kind="name">{name}</Text>
          </span>
        </button>
        {props.isUpdated && <Tag tone="accent">updated</Tag>}
        {counts && <LineCounts added={counts[0]} removed={counts[1]} />}
        {/* A new version gets new buttons, so a key cannot act on it through a focus that was kept. */}
        {actions && <ActionButtons key={target.version} actions={actions} target={target} />}
      </header>
      <div class="file-body">
        {block.notes.map(({ tone, label, text }) => (
          <p class={`file-note ${tone}`}>
            <strong>{label}</strong> <Text>{text}</Text>
          </p>
        ))}
        <FileBody {...props} />
      </div>
    </section>
  );
}
