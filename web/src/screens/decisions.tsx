// What the policy allowed and denied, with a way to allow what it denied.
import type { Decision, Sandbox } from "../api-types";
import { number } from "../format";
import { act } from "../review/choice";
import { call } from "../server/client";
import { Age, Tag } from "../widgets/badges";
import { GuardedButton } from "../widgets/button";
import { Confirm, openDialog } from "../widgets/dialog";
import { Icon } from "../widgets/icon";
import { Code, Text } from "../widgets/text";
import { toast } from "../widgets/toasts";

const LOOKS = {
  allowed: { tone: "success", icon: "check" },
  denied: { tone: "failure", icon: "close" },
  failed: { tone: "warning", icon: "alert" },
} as const;

export const isDenied = ({ decision }: Decision) => decision === "denied";

function AllowDialog({ name, rule }: { name: string; rule: string }) {
  const allow = async () => {
    await act(name, () => call("POST /api/sandboxes/:name/allow", name, { rule }));
    toast("success", `Allowed ${rule} until ${name} stops`);
  };
  return (
    <Confirm title="Allow a destination" action="Allow" run={allow}>
      <p class="item-list">
        <Code>{rule}</Code>
      </p>
      <p>
        Until it stops, <Code>{name}</Code> can reach this without asking, and send it anything that it can
        read.
      </p>
    </Confirm>
  );
}

interface Props {
  sandbox: Sandbox;
  decisions: Decision[];
  /** Given on the screen that has room for times, and that knows the rules added since. */
  addedRules?: string[];
}

export function Decisions({ sandbox: { name, state }, decisions, addedRules }: Props) {
  const isRunning = state === "running";
  const offer = (rule: string) =>
    addedRules?.includes(`--allow ${rule}`) ? (
      <Tag tone="success">allowed since</Tag>
    ) : (
      <GuardedButton
        small
        disabled={!isRunning}
        title={isRunning ? undefined : `The sandbox has stopped. Start it with --allow ${rule}`}
        onClick={() => openDialog(<AllowDialog name={name} rule={rule} />)}
      >
        Allow
      </GuardedButton>
    );
  return (
    <ul class={`decisions${addedRules ? " card" : ""}`}>
      {decisions.map(({ decision, subject, reason, rule, count, time }) => (
        <li
          key={`${decision} ${subject} ${reason ?? ""} ${rule ?? ""}`}
          class={LOOKS[decision].tone}
          title={decision}
        >
          <Icon name={LOOKS[decision].icon} />
          <div>
            <Code>{subject}</Code>
            {count > 1 && <span class="count"> ×{number(count)}</span>}
            {decision !== "allowed" && reason && (
              <p class="muted">
                <Text>{reason}</Text>
              </p>
            )}
          </div>
          {addedRules && <Age since={Date.parse(time) / 1000} />}
          {decision === "denied" && rule && offer(rule)}
        </li>
      ))}
    </ul>
  );
}
