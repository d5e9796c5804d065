// The changed files as a tree. Only the rows on the screen are drawn.
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { ReviewFile } from "../api-types";
import { baseName } from "../format";
import { FileStatus } from "../widgets/badges";
import { toggled, useViewport } from "../widgets/hooks";
import { Icon } from "../widgets/icon";
import { Text, visible } from "../widgets/text";

const ROW_HEIGHT = 26;
const OVERSCAN = 8;
const MAX_INDENT = 8;

interface TreeRow {
  path: string;
  name: string;
  depth: number;
  file?: ReviewFile;
}

/** `files` are in tree order and below `prefix`. A chain of lone directories shares one row. */
function addRows(
  rows: TreeRow[],
  files: ReviewFile[],
  prefix: string,
  depth: number,
  closed: ReadonlySet<string>,
) {
  const nextDirectory = (path: string, parent: string) => path.slice(0, path.indexOf("/", parent.length) + 1);
  let end = 0;
  for (const [start, file] of files.entries()) {
    if (start < end) continue;
    let path = nextDirectory(file.path, prefix);
    if (!path) {
      rows.push({ path: file.path, name: baseName(file.path), depth, file });
      continue;
    }
    for (end = start; files[end]?.path.startsWith(path);) end++;
    const last = files[end - 1]?.path ?? "";
    for (let next = path; next && last.startsWith(next); next = nextDirectory(file.path, next)) path = next;
    rows.push({ path, name: path.slice(prefix.length, -1), depth });
    if (!closed.has(path)) addRows(rows, files.slice(start, end), path, depth + 1, closed);
  }
}

interface Props {
  files: ReviewFile[];
  current?: string;
  updated?: ReadonlySet<string>;
  onPick: (file: ReviewFile) => void;
}

export function FileTree({ files, current, updated, onPick }: Props) {
  const scroller = useRef<HTMLElement>(null);
  const [{ top, height }] = useViewport(scroller);
  const [closed, setClosed] = useState<ReadonlySet<string>>(new Set());
  const rows = useMemo(() => {
    const rows: TreeRow[] = [];
    addRows(rows, files, "", 0, closed);
    return rows;
  }, [files, closed]);

  const currentIndex = useRef(-1);
  currentIndex.current = useMemo(() => rows.findIndex((row) => row.file?.id === current), [rows, current]);
  useEffect(() => {
    const element = scroller.current;
    if (!element || currentIndex.current < 0) return;
    const y = currentIndex.current * ROW_HEIGHT;
    element.scrollTop = Math.min(
      y - ROW_HEIGHT,
      Math.max(element.scrollTop, y + 2 * ROW_HEIGHT - element.clientHeight),
    );
  }, [current]);

  const first = Math.max(0, Math.floor(top / ROW_HEIGHT) - OVERSCAN);
  return (
    <nav class="tree" ref={scroller} aria-label="Files" tabIndex={-1}>
      <div style={{ height: `${rows.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` }}>
        {rows
          .slice(first, Math.ceil((top + height) / ROW_HEIGHT) + OVERSCAN)
          .map(({ path, name, depth, file }) => (
            <button
              key={file?.id ?? path}
              type="button"
              tabIndex={-1}
              title={visible(path)}
              style={{ paddingLeft: `${8 + Math.min(depth, MAX_INDENT) * 14}px` }}
              aria-current={file && file.id === current}
              aria-expanded={file ? undefined : !closed.has(path)}
              onClick={() => (file ? onPick(file) : setClosed(toggled(closed, path)))}
            >
              {file ? <FileStatus status={file.status} /> : <Icon name="chevron" />}
              <Text kind="name">{name}</Text>
              {file && updated?.has(file.id) && <span class="dot" title="Updated" />}
              {file?.risk && <span class="mark warning">risky</span>}
              {file?.conflict && <span class="mark failure">conflict</span>}
            </button>
          ))}
      </div>
    </nav>
  );
}
