// Decides what is shown of each file, and where it lies in the scrolling list.
import type { FileDiff, ReviewFile } from "../api-types";
import { bytes, plural } from "../format";
import type { Loaded } from "./diffs";
import { LINE_HEIGHT, type Row, rowsOf, type Shape } from "./rows";

export const HEADER_HEIGHT = 37;
const GAP = 13;
const NOTE_PADDING = 13;
const BODY_HEIGHTS = { closed: 0, loading: 140, message: 52, large: 52, failed: 52, image: 260 };
// Bigger files and diffs are shown only when asked for.
const MAX_BYTES = 1 << 20;
const MAX_LINES = 3000;

export interface FileNote {
  tone: "warning" | "failure" | "neutral";
  label: string;
  text: string;
}

export type Body =
  | { kind: "closed" | "loading" }
  | { kind: "message" | "large" | "failed"; text: string }
  | { kind: "image"; diff: FileDiff }
  | { kind: "text"; diff: FileDiff; rows: Row[] };

export interface Block {
  file: ReviewFile;
  notes: FileNote[];
  body: Body;
  needsDiff: boolean;
  top: number;
  /** From `top`. */
  bodyTop: number;
  height: number;
}

const TYPE_NAMES = { file: "file", folder: "directory", link: "symbolic link", special: "special file" };

function notesOf({ risk, conflict, merged, before, after, path_hex }: ReviewFile): FileNote[] {
  const notes: FileNote[] = [];
  const add = (label: string, text: string) => notes.push({ tone: "neutral", label, text });
  if (conflict) notes.push({ tone: "failure", label: "Conflict", text: conflict });
  if (risk) notes.push({ tone: "warning", label: "Risky", text: risk });
  if (merged) add("Merges", "you have changed this file too, and both edits are kept");
  if (before && after && before.type !== after.type) {
    add("Type", `a ${TYPE_NAMES[before.type]} becomes a ${TYPE_NAMES[after.type]}`);
  } else if ((after ?? before)?.type === "link") {
    add("Type", "symbolic link");
  } else if (before && after && before.mode !== after.mode) {
    add("Mode", `${before.mode} → ${after.mode}`);
  } else if (!before && after?.type === "file" && parseInt(after.mode, 8) & 0o111) {
    add("Mode", `${after.mode}, executable`);
  }
  if (path_hex) add("Name", `not UTF-8; its bytes are ${path_hex}`);
  return notes;
}

const sizesOf = ({ before, after }: ReviewFile) =>
  [before, after].flatMap((version) => (version ? bytes(version.size) : [])).join(" → ");

function messageFor(file: ReviewFile, diff: FileDiff) {
  const version = file.after ?? file.before;
  if (diff.kind === "binary") return `Binary, or too large to compare: ${sizesOf(file)}`;
  if (version?.type === "folder") return "Directory";
  return file.status === "M" ? "The content is the same" : "Empty file";
}

function isLarge({ before, after, path }: ReviewFile) {
  return Math.max(before?.size ?? 0, after?.size ?? 0) > MAX_BYTES && !/\.(png|jpe?g|gif|webp)$/i.test(path);
}

function bodyOf(file: ReviewFile, loaded: Loaded | undefined, isAskedFor: boolean, shape: Shape): Body {
  if (file.folded !== undefined)
    return { kind: "message", text: `${plural(file.folded, "file")} that git ignores` };
  if (!isAskedFor && isLarge(file)) return { kind: "large", text: `Large file: ${sizesOf(file)}` };
  if (!loaded) return { kind: "loading" };
  const { diff, error = "" } = loaded;
  if (!diff) return { kind: "failed", text: error };
  if (diff.kind === "image") return { kind: "image", diff };
  if (diff.hunks.length === 0) return { kind: "message", text: messageFor(file, diff) };
  const lines = diff.hunks.reduce((sum, hunk) => sum + hunk.lines.length, 0);
  if (!isAskedFor && lines > MAX_LINES)
    return { kind: "large", text: `Large diff: ${plural(lines, "line")}` };
  return { kind: "text", diff, rows: rowsOf(diff, shape) };
}

export function heightOf(body: Body) {
  if (body.kind !== "text") return BODY_HEIGHTS[body.kind];
  const last = body.rows.at(-1);
  return last ? last.top + last.height : 0;
}

export interface Choices {
  closed: ReadonlySet<string>;
  askedFor: ReadonlySet<string>;
}

export function layOutBlocks(
  files: ReviewFile[],
  loaded: ReadonlyMap<string, Loaded>,
  { closed, askedFor }: Choices,
  shape: Shape,
): Block[] {
  const noteColumns = shape.columns * (shape.isSplit ? 2 : 1);
  let top = 0;
  return files.map((file) => {
    const isAskedFor = askedFor.has(file.id);
    const isOpen = !closed.has(file.id);
    const notes = notesOf(file);
    const body: Body = isOpen ? bodyOf(file, loaded.get(file.id), isAskedFor, shape) : { kind: "closed" };
    const needsDiff = isOpen && file.folded === undefined && (isAskedFor || !isLarge(file));
    const bodyTop = notes.reduce(
      (sum, { text }) => sum + NOTE_PADDING + LINE_HEIGHT * Math.ceil(text.length / noteColumns),
      HEADER_HEIGHT,
    );
    const block = { file, notes, body, needsDiff, top, bodyTop, height: bodyTop + heightOf(body) + GAP };
    top += block.height;
    return block;
  });
}
