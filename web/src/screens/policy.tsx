// What the sandbox may do, and whether its protections hold.
import { useCallback, useState } from "preact/hooks";
import type { Policy, Sandbox, Verification } from "../api-types";
import { number, sentence } from "../format";
import { call, messageOf } from "../server/client";
import { useResource } from "../server/resource";
import { Tag } from "../widgets/badges";
import { Button } from "../widgets/button";
import { Note } from "../widgets/dialog";
import { Icon } from "../widgets/icon";
import { Pending } from "../widgets/states";
import { Code, Text } from "../widgets/text";

type Check = Verification["checks"][number];

const RESULTS = [
  { result: "failed", tone: "failure", icon: "close" },
  { result: "not-promised", tone: "neutral", icon: "minus" },
  { result: "held", tone: "success", icon: "check" },
] as const;

function Checks({ checks }: { checks: Check[] }) {
  return RESULTS.map(({ result, tone, icon }) => {
    const members = checks.filter((check) => check.result === result);
    return (
      members.length > 0 && (
        <details open={result !== "held"}>
          <summary>
            <Icon name="chevron" />
            <Tag tone={tone}>
              {number(members.length)} {result.replace("-", " ")}
            </Tag>
          </summary>
          <ul class={`checks ${tone}`}>
            {members.map(({ id, tried, reason, detail }) => (
              <li>
                <Icon name={icon} />
                <Code>{id}</Code>
                <span>
                  <Text>{tried}</Text>
                  <span class="muted">
                    : <Text>{reason ?? detail}</Text>
                  </span>
                </span>
              </li>
            ))}
          </ul>
        </details>
      )
    );
  });
}

function Verify({ name }: { name: string }) {
  const [outcome, setOutcome] = useState<{ isRunning?: boolean; result?: Verification; error?: string }>({});
  const verify = async () => {
    setOutcome({ isRunning: true });
    try {
      setOutcome({ result: await call("POST /api/sandboxes/:name/verify", name, {}) });
    } catch (error) {
      setOutcome({ error: messageOf(error) });
    }
  };
  const { isRunning, result, error } = outcome;
  let text =
    "Tries harmless actions against decoys, in new sandboxes with this policy. It takes a few seconds.";
  if (isRunning) text = "Trying each action…";
  if (result) {
    const hasFailed = result.checks.some((check) => check.result === "failed");
    text = `${hasFailed ? "Some protections have failed" : "Every promised protection held"} on the ${result.backend} backend.`;
  }
  return (
    <section class="group" aria-label="Verification">
      <h2>Do the protections hold?</h2>
      <div class="card verify">
        <header>
          <p role="status">{text}</p>
          <Button icon="shield" onClick={verify}>
            {result ? "Verify again" : "Verify"}
          </Button>
        </header>
        {error !== undefined && (
          <Note tone="failure">
            <Text multiline>{sentence(error)}</Text>
          </Note>
        )}
        {result && <Checks checks={result.checks} />}
      </div>
    </section>
  );
}

function Section({ title, rows }: Policy["sections"][number]) {
  return (
    <details>
      <summary>
        <Icon name="chevron" />
        <Text>{title}</Text>
        <span class="count">{rows.length}</span>
      </summary>
      <dl class="policy-rows">
        {rows.map(({ label, text }) => (
          <div>
            <dt>
              <Text>{label}</Text>
            </dt>
            <dd>
              <Text multiline>{text}</Text>
            </dd>
          </div>
        ))}
      </dl>
    </details>
  );
}

export function PolicyScreen({ sandbox: { name } }: { sandbox: Sandbox }) {
  const load = useCallback(
    (signal: AbortSignal) => call("GET /api/sandboxes/:name/policy", name, {}, signal),
    [name],
  );
  const resource = useResource(load, "log", name);
  if (!resource.data) return <Pending resource={resource} what="the policy" />;
  const { summary, sections } = resource.data;
  return (
    <div class="scroll">
      <div class="page reading">
        <section class="group" aria-label="Summary">
          <h2>What it may do</h2>
          <ul class="card summary">
            {summary.map((line) => (
              <li>
                <Text>{line}</Text>
              </li>
            ))}
          </ul>
        </section>
        <Verify name={name} />
        <section class="group" aria-label="Details">
          <h2>In detail</h2>
          <div class="card">
            {sections.map((section) => (
              <Section key={section.title} {...section} />
            ))}
          </div>
        </section>
      </div>
    </div>
  );
}
