// Typed calls to the routes of api-types.ts.
import type { Failure, Routes, Stream } from "../api-types";
import { token } from "./token";

type Route = keyof Routes;
type Reply<R extends Route> = Routes[R]["reply"];

export class ServerError extends Error {
  constructor(
    message: string,
    /** 0 if the server did not answer. */
    readonly status: number,
  ) {
    super(message);
  }
}

export const hasStatus = (error: unknown, status: number) =>
  error instanceof ServerError && error.status === status;

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

function queryOf(request: object): string {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(request)) {
    if (value !== undefined && value !== false) query.set(key, value === true ? "1" : String(value));
  }
  const text = query.toString();
  return text && `?${text}`;
}

async function send(route: Route, subject: string, request: object, signal?: AbortSignal) {
  const [method, pattern = ""] = route.split(" ");
  const path = pattern.replace(/:\w+/, () => encodeURIComponent(subject));
  const isGet = method === "GET";
  const response = await fetch(isGet ? path + queryOf(request) : path, {
    method,
    headers: { Authorization: `Bearer ${token()}`, ...(!isGet && { "Content-Type": "application/json" }) },
    body: isGet ? undefined : JSON.stringify(request),
    cache: "no-store",
    credentials: "omit",
    redirect: "error",
    signal,
  }).catch(() => {
    throw new ServerError("Cordon does not answer. Is cordon ui still running?", 0);
  });
  if (response.ok) return response;
  const failure = (await response.json().catch(() => null)) as Failure | null;
  throw new ServerError(failure?.error ?? `Cordon answered with status ${response.status}.`, response.status);
}

/** `subject` fills the route's one parameter: a sandbox's name, or a terminal's id. */
export async function call<R extends Route>(
  route: R,
  subject: string,
  request: Routes[R]["request"],
  signal?: AbortSignal,
): Promise<Reply<R>> {
  const response = await send(route, subject, request, signal);
  const isImage = response.headers.get("Content-Type")?.startsWith("image/");
  return (await (isImage ? response.blob() : response.json())) as Reply<R>;
}

type Line<R extends Route> = Reply<R> extends Stream<infer L> ? L : never;

/** Yields the lines of a stream, in the batches in which they arrive. */
export async function* stream<R extends Route>(
  route: R,
  subject: string,
  request: Routes[R]["request"],
  signal: AbortSignal,
): AsyncGenerator<Line<R>[]> {
  const { body } = await send(route, subject, request, signal);
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    if (lines.length > 0) yield lines.map((line) => JSON.parse(line) as Line<R>);
  }
}
