// The agent's terminal.
import { useEffect, useRef, useState } from "preact/hooks";
import type { Sandbox } from "../api-types";
import { useShortcuts } from "../keys";
import { messageOf } from "../server/client";
import type { Status } from "../terminal/session";
import { Button } from "../widgets/button";
import { Empty, Loading } from "../widgets/states";
import { Message } from "../widgets/text";

function StatusLine({ status, reattach }: { status: Status; reattach: () => void }) {
  if (status.kind === "attached") {
    return (
      <>
        <span class="activity working">attached</span>
        <span>
          Click or press <kbd>i</kbd> to type, <kbd>Ctrl ]</kbd> to leave.
          <span class="wide-only"> The agent goes on when you close this page.</span>
        </span>
      </>
    );
  }
  return (
    <>
      <span class="activity stopped">{status.kind === "ended" ? "ended" : "detached"}</span>
      {status.kind === "ended" && (
        <Message>{status.message ?? `the command exited with status ${status.exitCode}`}</Message>
      )}
      <Button small onClick={reattach}>
        Attach again
      </Button>
    </>
  );
}

export function TerminalScreen({ sandbox: { name } }: { sandbox: Sandbox }) {
  const parent = useRef<HTMLDivElement>(null);
  const focus = useRef<(() => void) | undefined>(undefined);
  const [status, setStatus] = useState<Status>({ kind: "connecting" });
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    import("../terminal/session")
      .then(({ attach }) => {
        if (parent.current && !signal.aborted)
          focus.current = attach(parent.current, name, signal, setStatus);
      })
      .catch((error: unknown) => setStatus({ kind: "refused", message: messageOf(error) }));
    return () => controller.abort();
  }, [name, attempt]);
  // The terminal never takes the focus by itself: keys meant for the page would reach the agent.
  useShortcuts("Terminal", [
    { keys: ["i"], label: "Type into it; Ctrl ] leaves", run: () => focus.current?.() },
  ]);
  const reattach = () => {
    setStatus({ kind: "connecting" });
    setAttempt(attempt + 1);
  };
  const isShown = status.kind !== "connecting" && status.kind !== "refused";
  return (
    <div class={`terminal-screen${isShown ? " shown" : ""}`}>
      {status.kind === "connecting" && <Loading />}
      {status.kind === "refused" && (
        <Empty icon="terminal" title="No terminal to show">
          <p>
            <Message>{status.message}</Message>
          </p>
          <Button onClick={reattach}>Try again</Button>
        </Empty>
      )}
      <div class="terminal-frame">
        <div ref={parent} />
      </div>
      <footer aria-live="polite">{isShown && <StatusLine status={status} reattach={reattach} />}</footer>
    </div>
  );
}
