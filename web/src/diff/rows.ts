// Turns a file's hunks into rows of known height, so that only those on the screen need be drawn.
import type { FileDiff, Hunk } from "../api-types";
import { visible } from "../widgets/text";

export const LINE_HEIGHT = 20;
export const HUNK_HEIGHT = 30;
// A longer line takes several rows, so that no row is slow to draw and no text is left out.
const MAX_ROW_LENGTH = 1000;
const TAB_SIZE = 4;

/** A line, or a part of a long one. */
export interface Cell {
  sign: string;
  text: string;
  /** Where `text` starts in its line. */
  offset: number;
  oldNumber?: number;
  newNumber?: number;
  /** Where the line is in `Colours`. */
  source: [text: number, line: number];
  /** The range of the line that differs from its counterpart. */
  emphasis?: [from: number, to: number];
  lacksNewline: boolean;
}

type Content =
  | { kind: "hunk"; index: number; hunk: Hunk }
  /** One cell if unified, and two if side by side. */
  | { kind: "line"; cells: (Cell | undefined)[] };

export type Row = Content & { top: number; height: number };

export interface Shape {
  isSplit: boolean;
  /** How many characters fit in a cell before it wraps. */
  columns: number;
}

function cellsOf(hunk: Hunk, index: number): Cell[] {
  let old = 0;
  let fresh = 0;
  return hunk.lines.map((line) => {
    const sign = line.charAt(0);
    const lacksNewline = !line.endsWith("\n");
    const cell: Cell = {
      sign,
      text: line.slice(1, lacksNewline ? undefined : -1),
      offset: 0,
      source: sign === "-" ? [2 * index, old] : [2 * index + 1, fresh],
      lacksNewline,
    };
    if (sign !== "+") cell.oldNumber = hunk.old_start + old++;
    if (sign !== "-") cell.newNumber = hunk.new_start + fresh++;
    return cell;
  });
}

const isWord = (character: string) => /[\w\uD800-\uDFFF]/.test(character);

/** Marks what lies between the whole words that two lines start and end with, if those are many. */
function emphasise(before: Cell, after: Cell) {
  const [a, b] = [before.text, after.text];
  const shorter = Math.min(a.length, b.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && a[head] === b[head]) head++;
  while (head > 0 && isWord(a.charAt(head - 1))) head--;
  while (tail < shorter - head && a[a.length - 1 - tail] === b[b.length - 1 - tail]) tail++;
  while (tail > 0 && isWord(a.charAt(a.length - tail))) tail--;
  if (a.slice(0, head).trim().length + tail < shorter / 4) return;
  before.emphasis = [head, a.length - tail];
  after.emphasis = [head, b.length - tail];
}

/** The lines in the order of their rows, with removed and added ones paired. */
function arrange(cells: Cell[], isSplit: boolean): (Cell | undefined)[][] {
  const pairs: (Cell | undefined)[][] = [];
  let removed: Cell[] = [];
  let added: Cell[] = [];
  const flush = () => {
    for (let index = 0; index < Math.max(removed.length, added.length); index++) {
      const [before, after] = [removed[index], added[index]];
      if (before && after && removed.length === added.length) emphasise(before, after);
      pairs.push([before, after]);
    }
    [removed, added] = [[], []];
  };
  for (const cell of cells) {
    if (cell.sign === " ") {
      flush();
      pairs.push([cell, cell]);
    } else {
      (cell.sign === "-" ? removed : added).push(cell);
    }
  }
  flush();
  return isSplit ? pairs : cells.map((cell) => [cell]);
}

function partOf(cell: Cell | undefined, part: number): Cell | undefined {
  if (!cell || (part === 0 && cell.text.length <= MAX_ROW_LENGTH)) return cell;
  // Never between the halves of a surrogate pair.
  const boundary = (at: number) => at + Number(/[\uDC00-\uDFFF]/.test(cell.text.charAt(at)));
  const [from, to] = [boundary(part * MAX_ROW_LENGTH), boundary((part + 1) * MAX_ROW_LENGTH)];
  if (from >= cell.text.length) return undefined;
  const lacksNewline = cell.lacksNewline && to >= cell.text.length;
  return { ...cell, text: cell.text.slice(from, to), offset: from, lacksNewline };
}

export const NO_NEWLINE = "‹no newline›";

/** An estimate beyond ASCII. A row that needs more room takes it. */
function widthOf({ text, lacksNewline }: Cell): number {
  let width = lacksNewline ? NO_NEWLINE.length : 0;
  if (/^[ -~]*$/.test(text)) return width + text.length;
  for (const character of visible(text)) {
    if (character === "\t") width += TAB_SIZE - (width % TAB_SIZE);
    else width += character >= "\u2E80" ? 2 : 1;
  }
  return width;
}

function layOut(diff: FileDiff, { isSplit, columns }: Shape): Row[] {
  const rows: Row[] = [];
  let top = 0;
  const add = (content: Content, height: number) => {
    rows.push(Object.assign(content, { top, height }));
    top += height;
  };
  diff.hunks.forEach((hunk, index) => {
    if (diff.hunks.length > 1 || hunk.new_start > 1) add({ kind: "hunk", index, hunk }, HUNK_HEIGHT);
    for (const line of arrange(cellsOf(hunk, index), isSplit)) {
      for (let part = 0; ; part++) {
        const cells = line.map((cell) => partOf(cell, part));
        if (!cells.some(Boolean)) break;
        const width = Math.max(1, ...cells.map((cell) => (cell ? widthOf(cell) : 0)));
        add({ kind: "line", cells }, Math.ceil(width / columns) * LINE_HEIGHT);
      }
    }
  });
  return rows;
}

const cache = new WeakMap<FileDiff, { shape: Shape; rows: Row[] }>();

export function rowsOf(diff: FileDiff, shape: Shape): Row[] {
  let cached = cache.get(diff);
  if (cached?.shape !== shape) cache.set(diff, (cached = { shape, rows: layOut(diff, shape) }));
  return cached.rows;
}

/** The index of the last item that starts at or above `y`. */
export function indexAt(items: readonly { top: number }[], y: number): number {
  let [low, high] = [0, items.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if ((items[middle]?.top ?? 0) <= y) low = middle;
    else high = middle - 1;
  }
  return low;
}
