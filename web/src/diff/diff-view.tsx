// A list of files with their diffs, and a tree beside it. Only what is on the screen is drawn or fetched.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { ReviewFile } from "../api-types";
import { neighbour, useShortcuts } from "../keys";
import { useUnsettling } from "../steady";
import { preference, useStore } from "../store";
import { Button } from "../widgets/button";
import { isNarrow, toggled, useViewport } from "../widgets/hooks";
import { type Block, type Choices, layOutBlocks } from "./blocks";
import type { Counts } from "./changes";
import type { Diffs } from "./diffs";
import { type Actions, FileBlock, targetOf } from "./file-block";
import { FileTree } from "./file-tree";
import { indexAt, type Shape } from "./rows";
import { type Cursor, useScrolling } from "./scrolling";

const OVERSCAN = 300;
const FILES_AHEAD = 12;
// What styles/diff.css puts beside the text: the list's margins, and each side's sign and line numbers.
const MARGINS = 26;
const GUTTER = 28;
const NUMBER = 44;

const layout = preference("layout", ["unified", "split"]);
const toggleLayout = () => layout.set(layout.value === "split" ? "unified" : "split");

export function LayoutButton() {
  return (
    <span class="wide-only">
      <Button
        kind="quiet"
        icon="columns"
        title="Side by side (v)"
        pressed={useStore(layout) === "split"}
        onClick={toggleLayout}
      />
    </span>
  );
}

let characterWidth: number | undefined;

function columnsIn(width: number) {
  if (characterWidth === undefined) {
    const probe = document.body.appendChild(document.createElement("code"));
    probe.className = "probe";
    probe.textContent = "0".repeat(100);
    characterWidth = probe.getBoundingClientRect().width / 100;
    probe.remove();
  }
  return Math.max(10, Math.floor(width / characterWidth));
}

function useShape(width: number, isAlwaysSplit: boolean): Shape {
  const narrow = useStore(isNarrow);
  const isSplit = (useStore(layout) === "split" || isAlwaysSplit) && !narrow;
  const columns = columnsIn(
    (width - MARGINS) / (isSplit ? 2 : 1) - GUTTER - NUMBER * (isSplit || narrow ? 1 : 2),
  );
  return useMemo(() => ({ isSplit, columns }), [isSplit, columns]);
}

/** Where "next hunk" stops in a file. */
function stopsIn(block: Block | undefined): Cursor[] {
  if (!block) return [];
  const { id } = block.file;
  const hunks = block.body.kind === "text" ? block.body.diff.hunks : [];
  return hunks.length > 1 ? hunks.map((_, hunk) => ({ id, hunk })) : [{ id }];
}

function nextStop(blocks: Block[], index: number, hunk: number | undefined, isForward: boolean) {
  const stops = stopsIn(blocks[index]);
  const at = stops.findIndex((stop) => stop.hunk === hunk);
  if (isForward) return stops[at + 1] ?? stopsIn(blocks[index + 1])[0];
  return stops[at - 1] ?? stopsIn(blocks[index - 1]).at(-1);
}

interface Props {
  /** In tree order. */
  files: ReviewFile[];
  diffs: Diffs;
  counts?: Counts;
  updated?: ReadonlySet<string>;
  actions?: Actions;
  /** Shown above the tree. Without it there is no tree. */
  sidebar?: ComponentChildren;
  /** Shown above the diffs. */
  heading?: ComponentChildren;
  isAlwaysSplit?: boolean;
}

export function DiffView({
  files,
  diffs,
  counts,
  updated,
  actions,
  sidebar,
  heading,
  isAlwaysSplit = false,
}: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const [viewport, measure] = useViewport(scroller);
  const shape = useShape(viewport.width, isAlwaysSplit);
  const loaded = useStore(diffs.loaded);
  const [choices, setChoices] = useState<Choices>({ closed: new Set(), askedFor: new Set() });
  const [isTreeOpen, setTreeOpen] = useState(false);
  const blocks = useMemo(() => layOutBlocks(files, loaded, choices, shape), [files, loaded, choices, shape]);
  const { top, index, hunk, choose, goTo } = useScrolling(scroller, viewport, measure, blocks);

  const [from, to] = [top - OVERSCAN, top + viewport.height + OVERSCAN];
  const [first, end] = [indexAt(blocks, from), indexAt(blocks, to) + 1];
  const drawn = blocks.slice(first, end);
  const current = blocks[index];

  useLayoutEffect(() => {
    const near = [
      ...blocks.slice(first, end + FILES_AHEAD),
      ...blocks.slice(Math.max(0, first - FILES_AHEAD), first),
    ];
    diffs.want(near.filter((block) => block.needsDiff).map((block) => block.file));
  }, [diffs, blocks, first, end]);

  // A diff that arrives moves the buttons below it, as any other update would.
  useUnsettling(loaded);

  const toggle = ({ file, body }: Block) => {
    const which = body.kind === "large" ? "askedFor" : "closed";
    setChoices({ ...choices, [which]: toggled(choices[which], file.id) });
  };
  const scrollBy = (pixels: number) => scroller.current?.scrollBy(0, pixels);
  useShortcuts("Diff", [
    {
      keys: ["j", "k"],
      label: "Next, previous file",
      repeats: true,
      run: (key) => goTo(neighbour(files, index, key)),
    },
    {
      keys: ["n", "p"],
      label: "Next, previous hunk",
      repeats: true,
      run: (key) => goTo(nextStop(blocks, index, hunk, key === 0)),
    },
    {
      keys: ["ArrowDown", "ArrowUp"],
      label: "Scroll",
      repeats: true,
      run: (key) => scrollBy(key ? -60 : 60),
    },
    {
      keys: ["PageDown", "PageUp"],
      label: "Scroll by a page",
      repeats: true,
      run: (key) => scrollBy(viewport.height * (key ? -0.85 : 0.85)),
    },
    { keys: ["Home", "End"], label: "First, last file", run: (key) => goTo(files.at(-key)) },
    current && { keys: ["o"], label: "Open or close the file", run: () => toggle(current) },
    !isAlwaysSplit && { keys: ["v"], label: "Unified or side by side", run: toggleLayout },
    actions &&
      current && {
        keys: ["a"],
        label: "Apply the file or hunk",
        run: () => actions.apply(targetOf(current, hunk), false),
      },
    actions &&
      current && {
        keys: ["x"],
        label: "Discard the file or hunk",
        run: () => actions.discard(targetOf(current, hunk)),
      },
  ]);

  const pick = (file: ReviewFile) => {
    setTreeOpen(false);
    goTo({ id: file.id });
  };
  const last = blocks.at(-1);
  return (
    <div class={`diff-view${isTreeOpen ? " tree-open" : ""}`}>
      {sidebar && (
        <aside>
          <div class="sidebar-head">
            {sidebar}
            <span class="narrow-only">
              <Button icon="sidebar" pressed={isTreeOpen} onClick={() => setTreeOpen(!isTreeOpen)}>
                Files
              </Button>
            </span>
          </div>
          <FileTree files={files} current={current?.file.id} updated={updated} onPick={pick} />
        </aside>
      )}
      <div class="diff-main">
        {heading}
        <div class="diff-scroller" ref={scroller} role="region" aria-label="Diff" tabIndex={0}>
          {!last && <p class="nothing">No file matches.</p>}
          <div
            class="files"
            style={{
              paddingTop: `${drawn[0]?.top ?? 0}px`,
              minHeight: `${last ? last.top + last.height : 0}px`,
            }}
          >
            {drawn.map((block) => (
              <FileBlock
                key={block.file.id}
                {...{ block, diffs, from, to, actions }}
                counts={counts?.[block.file.id]}
                isCurrent={block === current}
                currentHunk={block === current ? hunk : undefined}
                isUpdated={updated?.has(block.file.id) ?? false}
                onPoint={() => choose({ id: block.file.id })}
                onToggle={() => toggle(block)}
              />
            ))}
          </div>
        </div>
      </div>
    </div>
  );
}
