// The server's event stream, as stores.
import type { Event, Sandbox } from "../api-types";
import { Store } from "../store";
import { hasStatus, stream } from "./client";

export type Connection = "connecting" | "live" | "lost" | "unauthorized";
export type Topic = "files" | "log";

export const connection = new Store<Connection>("connecting");
/** Null until the first listing. */
export const sandboxes = new Store<ReadonlyMap<string, Sandbox> | null>(null);

let home = "";
/** A path of the host, with "~" for the user's home. */
export const fromHome = (path: string) =>
  path.startsWith(`${home}/`) && home ? `~${path.slice(home.length)}` : path;

const RETRY_MS = 1000;
// The server pings every 15 s.
const SILENCE_MS = 40_000;

const watchers = new Set<{ name: string; topic: Topic; onChange: () => void }>();

export function watch(name: string, topic: Topic, onChange: () => void) {
  const watcher = { name, topic, onChange };
  watchers.add(watcher);
  return () => void watchers.delete(watcher);
}

/** Has all that is shown of one sandbox, or of all, fetched again. */
export function refetch(name?: string, topic?: Topic) {
  for (const watcher of watchers) {
    if ((name ?? watcher.name) === watcher.name && (topic ?? watcher.topic) === watcher.topic)
      watcher.onChange();
  }
}

function receive(events: Event[]) {
  let known: Map<string, Sandbox> | undefined;
  for (const event of events) {
    if (event.type === "sandboxes") {
      known = new Map(event.sandboxes.map((sandbox) => [sandbox.name, sandbox]));
      home = event.home;
      refetch(); // for what happened while there was no stream
    } else if (event.type === "sandbox") {
      (known ??= new Map(sandboxes.value)).set(event.sandbox.name, event.sandbox);
    } else if (event.type === "removed") {
      (known ??= new Map(sandboxes.value)).delete(event.name);
    } else if (event.type === "changed") {
      refetch(event.name, event.what);
    }
  }
  if (known) sandboxes.set(known);
  connection.set("live");
}

async function listenOnce([sandbox, sandbox2]: string[], signal: AbortSignal) {
  const attempt = new AbortController();
  const abort = () => attempt.abort();
  signal.addEventListener("abort", abort);
  let silence = setTimeout(abort, SILENCE_MS);
  try {
    for await (const events of stream("GET /api/events", "", { sandbox, sandbox2 }, attempt.signal)) {
      clearTimeout(silence);
      silence = setTimeout(abort, SILENCE_MS);
      receive(events);
    }
  } finally {
    clearTimeout(silence);
    signal.removeEventListener("abort", abort);
  }
}

async function listen(open: string[], signal: AbortSignal) {
  const isWanted = () => !signal.aborted;
  while (isWanted()) {
    const error = await listenOnce(open, signal).catch((error: unknown) => error);
    if (!isWanted()) return;
    connection.set(hasStatus(error, 401) ? "unauthorized" : "lost");
    if (connection.value === "unauthorized") return;
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/** Listens until the returned function is called. `open` names the sandboxes on the screen. */
export function connect(open: string[]) {
  let current = new AbortController();
  const restart = () => {
    current.abort();
    const { signal } = (current = new AbortController());
    // A browser allows six connections to one server, so only one hidden tab listens, to notify.
    if (!document.hidden) void listen(open, signal);
    else
      navigator.locks.request("hidden-listener", { signal }, () => listen([], signal)).catch(() => undefined);
  };
  restart();
  document.addEventListener("visibilitychange", restart);
  return () => {
    document.removeEventListener("visibilitychange", restart);
    current.abort();
  };
}
