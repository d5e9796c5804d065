// One sandbox: what it is, what it waits for, and its tabs.
import type { Sandbox } from "../api-types";
import { bytes, number, percent } from "../format";
import { useShortcuts } from "../keys";
import { go, linkTo, type Tab, TABS } from "../route";
import { Activity, Setting } from "../widgets/badges";
import { ChangesScreen } from "./changes";
import { CompareScreen } from "./compare";
import { NetworkScreen } from "./network";
import { PolicyScreen } from "./policy";
import { Requests } from "./requests";
import { TerminalScreen } from "./terminal";
import { TurnsScreen } from "./turns";

export interface ScreenProps {
  sandbox: Sandbox;
  all: ReadonlyMap<string, Sandbox>;
  detail?: string;
}

const SCREENS = {
  changes: { title: "Changes", Screen: ChangesScreen },
  turns: { title: "Turns", Screen: TurnsScreen },
  network: { title: "Network", Screen: NetworkScreen },
  terminal: { title: "Terminal", Screen: TerminalScreen },
  compare: { title: "Compare", Screen: CompareScreen },
  policy: { title: "Policy", Screen: PolicyScreen },
};

function Facts({ sandbox }: { sandbox: Sandbox }) {
  const { usage } = sandbox;
  return (
    <p class="facts">
      <Activity sandbox={sandbox} />
      <Setting sandbox={sandbox} />
      {usage && (
        <span class="usage wide-only">
          {percent(usage.cpu_percent)} CPU · {bytes(usage.memory_bytes)}
        </span>
      )}
    </p>
  );
}

export function SandboxScreen({ tab, ...props }: ScreenProps & { tab: Tab }) {
  const { sandbox } = props;
  const { Screen } = SCREENS[tab];
  useShortcuts("Everywhere", [
    {
      keys: TABS.map((_, index) => `${index + 1}`),
      label: "Go to a tab",
      run: (index) => go(linkTo(sandbox.name, TABS[index])),
    },
  ]);
  return (
    <>
      <div class="sandbox-head">
        <nav class="tabs" aria-label="Tabs">
          {TABS.map((each) => (
            <a href={linkTo(sandbox.name, each)} aria-current={each === tab && "page"}>
              {SCREENS[each].title}
              {each === "turns" && sandbox.turns > 0 && <span class="count">{number(sandbox.turns)}</span>}
            </a>
          ))}
        </nav>
        <Facts sandbox={sandbox} />
      </div>
      <Requests of={[sandbox]} />
      <Screen {...props} />
    </>
  );
}
