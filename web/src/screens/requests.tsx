// Connections and commands that wait for the user's answer.
import { useMemo, useRef } from "preact/hooks";
import type { Sandbox, WaitingRequest } from "../api-types";
import { duration } from "../format";
import { useShortcuts } from "../keys";
import { act } from "../review/choice";
import { linkTo } from "../route";
import { call } from "../server/client";
import { useSteady } from "../steady";
import { GuardedButton } from "../widgets/button";
import { useNow } from "../widgets/hooks";
import { Icon } from "../widgets/icon";
import { Code, Text } from "../widgets/text";
import { toast } from "../widgets/toasts";

type Waiting = WaitingRequest & { name: string };

async function answer({ name, id, destination }: Waiting, approve: boolean, always = false) {
  await act(name, () => call("POST /api/sandboxes/:name/answer", name, { id, approve, always }));
  toast(
    "success",
    `${approve ? "Approved" : "Denied"} ${destination}${always ? ` until ${name} stops` : ""}`,
  );
}

function Request({ request, showsName }: { request: Waiting; showsName: boolean }) {
  const { name, destination, reason, since } = request;
  const isCommand = destination.startsWith("$ ");
  return (
    <li>
      <Icon name={isCommand ? "terminal" : "globe"} />
      <div class="request-text">
        <p>
          {showsName ? <a href={linkTo(name, "network")}>{name}</a> : "The sandbox"} wants to{" "}
          {isCommand ? "run" : "reach"} <Code>{isCommand ? destination.slice(2) : destination}</Code>
        </p>
        <p class="muted">
          <Text>{reason}</Text>
        </p>
      </div>
      <time class="muted">{duration(useNow(1) - since)}</time>
      <span class="actions">
        <GuardedButton onClick={() => answer(request, false)}>Deny</GuardedButton>
        <GuardedButton title="Approve it until the sandbox stops" onClick={() => answer(request, true, true)}>
          Always
        </GuardedButton>
        <GuardedButton kind="primary" onClick={() => answer(request, true)}>
          Approve
        </GuardedButton>
      </span>
    </li>
  );
}

/** Oldest first, so that a new request moves none of the others. */
export function Requests({ of, showsNames = false }: { of: Sandbox[]; showsNames?: boolean }) {
  const list = useRef<HTMLUListElement>(null);
  const latest = of.flatMap(({ name, requests }) => requests.map((request) => ({ ...request, name })));
  const text = JSON.stringify(latest.sort((a, b) => a.since - b.since));
  const requests = useSteady(useMemo(() => JSON.parse(text) as Waiting[], [text]));
  useShortcuts("Everywhere", [
    requests.length > 0 && {
      keys: ["r"],
      label: "Go to the first request",
      run: () => list.current?.querySelector("button")?.focus(),
    },
  ]);
  if (requests.length === 0) return null;
  return (
    <ul class="requests" ref={list} aria-label="Waiting requests">
      {requests.map((request) => (
        <Request key={request.id} request={request} showsName={showsNames} />
      ))}
    </ul>
  );
}
