// All of a sandbox's decisions, and the rules that were added while it runs.
import { useCallback } from "preact/hooks";
import type { Sandbox } from "../api-types";
import { call } from "../server/client";
import { useResource } from "../server/resource";
import { useSteady } from "../steady";
import { Empty, Pending } from "../widgets/states";
import { Code } from "../widgets/text";
import { Decisions } from "./decisions";

const GROUPS = { denied: "Denied", failed: "Allowed, but failed", allowed: "Allowed" };

export function NetworkScreen({ sandbox }: { sandbox: Sandbox }) {
  const { name } = sandbox;
  const load = useCallback(
    (signal: AbortSignal) => call("GET /api/sandboxes/:name/decisions", name, {}, signal),
    [name],
  );
  const resource = useResource(load, "log", name);
  const data = useSteady(resource.data);
  if (!data) return <Pending resource={resource} what="the log" />;
  if (data.decisions.length + data.added_rules.length === 0) {
    return (
      <Empty icon="globe" title="No connections yet">
        <p>Each connection that the sandbox tries appears here, allowed or denied.</p>
      </Empty>
    );
  }
  return (
    <div class="scroll">
      <div class="page reading">
        {Object.entries(GROUPS).map(([kind, title]) => {
          const decisions = data.decisions.filter(({ decision }) => decision === kind);
          return (
            decisions.length > 0 && (
              <section key={kind} class="group" aria-label={title}>
                <h2>
                  {title} <span class="count">{decisions.length}</span>
                </h2>
                <Decisions sandbox={sandbox} decisions={decisions} addedRules={data.added_rules} />
              </section>
            )
          );
        })}
        {data.added_rules.length > 0 && (
          <section class="group" aria-label="Added rules">
            <h2>Rules added until it stops</h2>
            <ul class="card summary">
              {data.added_rules.map((rule) => (
                <li>
                  <Code>{rule}</Code>
                </li>
              ))}
            </ul>
          </section>
        )}
      </div>
    </div>
  );
}
