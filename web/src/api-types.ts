// What the page and `cordon ui` say to each other.
//
// Each request under /api/ carries `Authorization: Bearer TOKEN`. Bodies are JSON. Every string
// that comes from a sandbox is hostile text. Times are seconds since the epoch.

/** Any status but 200 comes with this. */
export interface Failure {
  /** A sentence for the user. 401: wrong token. 404: gone. 409: not the version shown. 422: else. */
  error: string;
}

/** What the command line would have printed besides, one line each. Every POST's reply has it. */
export interface Messages {
  messages: string[];
}

// Sandboxes

export interface WaitingRequest {
  id: string;
  /** "example.com:443", or "$ " and a command line. */
  destination: string;
  reason: string;
  since: number;
}

export interface PublishedPort {
  port: number;
  host_port: number;
  at: string;
  url: string;
}

export interface Lines {
  added: number;
  removed: number;
}

/** One entry of `cordon ls --json`. */
export interface Sandbox {
  name: string;
  workspace: string;
  default: boolean;
  state: "running" | "stopped" | "suspect";
  /** Null if they cannot be counted. */
  changes: number | null;
  flushed: boolean;
  checkpoints: string[];
  used: number;
  /** Null unless it is running and answers. */
  usage: { cpu_percent: number; cpu_seconds: number; memory_bytes: number; processes: number } | null;
  /** "waiting" is for the user: a request, or the agent's own question. */
  activity: "stopped" | "idle" | "working" | "waiting";
  agent: string | null;
  branch: string | null;
  last_prompt: string | null;
  /** The API key that a served sandbox belongs to, and its client's own, untrusted description. */
  owner: string | null;
  metadata: Record<string, string>;
  /** The number of the last turn. */
  turns: number;
  /** Null until they have been counted. */
  lines: Lines | null;
  requests: WaitingRequest[];
  published: PublishedPort[];
}

/**
 * One line of GET /api/events. The first is always "sandboxes". `?sandbox=NAME&sandbox2=NAME` names
 * those that are open, which are then watched closely, on the host's side too.
 */
export type Event =
  | { type: "sandboxes"; sandboxes: Sandbox[]; home: string }
  | { type: "sandbox"; sandbox: Sandbox }
  | { type: "removed"; name: string }
  /** Only for the open ones. Fetch the changes again, or the history, decisions and undo. */
  | { type: "changed"; name: string; what: "files" | "log" }
  /** Every 15 seconds without other news. */
  | { type: "ping" };

// Review

/** `path` is for showing; bytes that are not UTF-8 become U+FFFD, and `path_hex` is then set. */
export interface Path {
  path: string;
  path_hex?: string;
}

export interface FileVersion {
  type: "file" | "folder" | "link" | "special";
  mode: string;
  size: number;
}

/** One entry of `cordon diff --json`. */
export interface Change extends Path {
  status: "A" | "M" | "D";
  before: FileVersion | null;
  after: FileVersion | null;
  git: boolean;
  ignored: boolean;
  /** Why it is applied only with `risky`. */
  risk: string | null;
  merged: boolean;
  conflict: string | null;
}

export interface RefChange extends Path {
  name: string;
  before: string | null;
  after: string | null;
  commits: number;
  conflict: string | null;
}

export interface ReviewFile extends Change {
  /** Names the file in requests. Hexadecimal, and the same from one listing to the next. */
  id: string;
  /** Changes whenever the file does, on either side. */
  version: string;
  /** Set for a path that git ignores, which stands for this many files, and has no diff. */
  folded?: number;
  /** For a conflict: the resolutions that are possible. */
  resolutions?: Resolution[];
  /** The ids of the files that a request must name with this one. They may need further ones. */
  apply_needs?: string[];
  discard_needs?: string[];
}

/** "overwrite" takes the sandbox's file, and "markers" writes conflict markers. */
export type Resolution = "overwrite" | "markers";

/** What is compared. With none of the first three: the staged changes, which alone can be applied. */
export interface Comparison {
  /** What this turn changed. */
  turn?: number;
  /** What has changed since this checkpoint. */
  since?: string;
  /** How it differs from this sandbox, whose files are then "before". */
  against?: string;
  /** Do not fold what git ignores. */
  all?: boolean;
}

/** A commit or the index has a new version of it, which is not the one in the sandbox's work tree. */
export interface UnshownFile extends Path {
  /** A branch, "HEAD" or "the index". */
  in: string;
  risk: string | null;
}

export interface Changes {
  name: string;
  /** The host went down before they were flushed; applying then needs `force`. */
  suspect: boolean;
  files: ReviewFile[];
  /** Commits, branches and the index. Null if there is no such change. */
  git: {
    version: string;
    summary: string[];
    /** Because of a ref, or of an unshown file. A branch needs `risky` only for `risky_refs`. */
    risky: boolean;
    risky_refs: boolean;
    refs: RefChange[];
    unshown: UnshownFile[];
  } | null;
}

export interface Hunk {
  /** Both count from 1. */
  old_start: number;
  new_start: number;
  /**
   * Each starts with " ", "-" or "+", and ends with "\n" unless the file does not. A byte that is not
   * UTF-8 comes as U+E0000 plus its value.
   */
  lines: string[];
}

export interface FileDiff {
  id: string;
  /** The list's version, a dot, and a digest of the content. Send this one once it has been shown. */
  version: string;
  /** "none": a folder, a folded path, or only the mode. "binary" also for text over 8 MiB. */
  kind: "text" | "image" | "binary" | "none";
  hunks: Hunk[];
  /** Whether single hunks can be applied or discarded. */
  splits: boolean;
  /** The merge with conflict markers, if the conflict has one. */
  marked?: string;
}

/** A file as it was shown. */
export interface Shown {
  id: string;
  version: string;
  /** Indexes of the hunks to act on. Needs the FileDiff's version. Missing: the whole file. */
  hunks?: number[];
  resolution?: Resolution;
}

/** If anything named here has another version by now, the reply is 409 and nothing is done. */
export interface Selection {
  files: Shown[];
  /** `Changes.git.version`, to take the commits too. Discarding them needs every file named. */
  git?: string;
}

export interface ApplyRequest extends Selection {
  risky?: boolean;
  force?: boolean;
  /** Needs `git`, if there is any, and takes no hunks. */
  branch?: string;
}

/** `cordon apply --json`. If there are conflicts, nothing was written. */
export interface ApplyResult extends Messages {
  applied: Change[];
  held: Change[];
  conflicts: Change[];
  applied_refs: RefChange[];
  conflicting_refs: RefChange[];
  held_refs: (RefChange & { side_branch: string | null })[];
  held_unshown: UnshownFile[];
  /** Whether git's state was taken. Always false for a branch. */
  git_applied: boolean;
  marked: Path[];
  left_staged: Path[];
  unknown_git_format: string | null;
  suspect: boolean;
}

/** `cordon sync --json`. */
export interface SyncResult extends Messages {
  synced: boolean;
  updated: number;
  merged: Change[];
  merged_refs: RefChange[];
  marked: Change[];
  replaced: Change[];
  conflicts: Change[];
  conflicting_refs: RefChange[];
}

/** `cordon undo --json`. `id` is null if there is nothing to undo. */
export interface UndoResult {
  id: string | null;
  name: string | null;
  summary: string | null;
  undone: boolean;
  paths: (Path & { status: string })[];
  refs: RefChange[];
  /** Edited since the apply; without `force`, nothing is then undone. */
  conflicts: Path[];
}

// The timeline

export interface Decision {
  /** The log's event, such as "network", "git" or "file". */
  event: string;
  decision: "allowed" | "denied" | "failed";
  /** "GET example.com:443/a" for the network, and otherwise the log's whole sentence. */
  subject: string;
  reason: string | null;
  /** What to send to /allow. Null if no rule would allow it. */
  rule: string | null;
  count: number;
  /** ISO 8601. */
  time: string;
}

export interface Turn {
  number: number;
  prompt: string | null;
  started: number;
  /** Null while it goes on. */
  ended: number | null;
  /** False once it has been thinned: it then has no diff, no rollback and no fork. */
  has_checkpoint: boolean;
  /** The first 1,000 of `file_count`. */
  files: { path: string; status: "A" | "M" | "D" }[];
  file_count: number;
  /** It moved a branch or another ref. */
  git: boolean;
  lines: Lines;
  /** `reported` is the word of the agent's hook; the others Cordon itself started. */
  commands: { line: string; time: number; count: number; reported: boolean }[];
  decisions: Decision[];
}

// The policy

export interface Policy {
  /** A few sentences. */
  summary: string[];
  /** What `cordon explain` prints. A row's label may be empty. */
  sections: { title: string; rows: { label: string; text: string }[] }[];
}

/** `cordon verify --json`, under the sandbox's policy. It takes a few seconds. */
export interface Verification extends Messages {
  backend: string;
  checks: {
    id: string;
    result: "held" | "failed" | "not-promised";
    tried: string;
    detail: string;
    reason: string | null;
    got_through: boolean;
    control: boolean;
    control_detail: string;
  }[];
}

// The terminal

/** One line of POST /api/sandboxes/NAME/terminal. Closing the stream only detaches. */
export type TerminalEvent =
  /** The first; `id` is for /api/terminals/ID. */
  | { type: "open"; id: string }
  /** Base64. */
  | { type: "output"; data: string }
  | { type: "end"; exit_code: number; message: string | null }
  | { type: "ping" };

export interface Size {
  rows: number;
  columns: number;
}

// Routes

type Empty = Record<string, never>;

/** For a GET, `request` is the query, with `true` as "1". `Stream` is JSON Lines that never end. */
export interface Routes {
  "GET /api/sandboxes": { request: Empty; reply: { sandboxes: Sandbox[] } };
  "GET /api/events": { request: { sandbox?: string; sandbox2?: string }; reply: Stream<Event> };

  "GET /api/sandboxes/:name/changes": { request: Comparison; reply: Changes };
  /** Slower than the list, so ask after it. By id: lines added and removed, or null if binary. */
  "GET /api/sandboxes/:name/counts": {
    request: Comparison;
    reply: { counts: Record<string, [number, number] | null> };
  };
  /** Only reads. Up to 200 files. One that is no longer changed is left out. */
  "POST /api/sandboxes/:name/diffs": {
    request: Comparison & { ids: string[] };
    /** `more` has the ids that did not fit, to ask for again. */
    reply: { diffs: FileDiff[]; more: string[] };
  };
  /** PNG, JPEG, GIF or WebP by its content, or else 404. Never SVG. `version` is the FileDiff's. */
  "GET /api/sandboxes/:name/image": {
    request: Comparison & { id: string; version: string; side: "before" | "after" };
    reply: Blob;
  };
  "POST /api/sandboxes/:name/apply": { request: ApplyRequest; reply: ApplyResult };
  "POST /api/sandboxes/:name/discard": {
    request: Selection;
    /** The paths of files in use, which stay, and of changes that a commit or the index keeps. */
    reply: Messages & { in_use: string[]; still_in_git: string[] };
  };
  "POST /api/sandboxes/:name/sync": { request: { resolution?: Resolution }; reply: SyncResult };
  /** What an undo would do. */
  "GET /api/sandboxes/:name/undo": { request: Empty; reply: UndoResult };
  "POST /api/sandboxes/:name/undo": {
    request: { id: string; force?: boolean };
    reply: UndoResult & Messages;
  };

  /** Oldest first. */
  "GET /api/sandboxes/:name/history": { request: Empty; reply: { turns: Turn[] } };
  /** The whole log's, merged, newest first, at most 500. An added rule reads "--allow RULE". */
  "GET /api/sandboxes/:name/decisions": {
    request: Empty;
    reply: { decisions: Decision[]; added_rules: string[] };
  };
  /** To the state before that turn, or to a checkpoint. "before-rollback" takes a rollback back. */
  "POST /api/sandboxes/:name/rollback": {
    request: { turn: number } | { label: string };
    reply: Messages;
  };
  /** The new sandbox has the files from before that turn, or else the present ones. */
  "POST /api/sandboxes/:name/fork": { request: { name: string; turn?: number }; reply: Messages };

  /** `always` lasts until the sandbox stops. */
  "POST /api/sandboxes/:name/answer": {
    request: { id: string; approve: boolean; always?: boolean };
    reply: Messages;
  };
  /** For a running sandbox, until it stops. */
  "POST /api/sandboxes/:name/allow": { request: { rule: string }; reply: Messages };

  "GET /api/sandboxes/:name/policy": { request: Empty; reply: Policy };
  "POST /api/sandboxes/:name/verify": { request: Empty; reply: Verification };

  /** 422 with the reason if there is no terminal. An agent that has ended gives its last screen. */
  "POST /api/sandboxes/:name/terminal": { request: Size; reply: Stream<TerminalEvent> };
  /** Base64 keys, a new size, or both. Wait for each reply before the next, to keep the order. */
  "POST /api/terminals/:id": { request: { data?: string; size?: Size }; reply: Empty };
}

export type Stream<Line> = AsyncIterable<Line>;
