// All of the user's sandboxes, with those that need the user first.
import { useMemo, useRef, useState } from "preact/hooks";
import type { Sandbox } from "../api-types";
import { baseName, bytes, percent, plural } from "../format";
import { neighbour, useShortcuts } from "../keys";
import { linkTo } from "../route";
import { Activity, Age, LineCounts, Setting, metadataText } from "../widgets/badges";
import { Search } from "../widgets/search";
import { Empty } from "../widgets/states";
import { Code, Text } from "../widgets/text";
import { Requests } from "./requests";

export const needsUser = (sandbox: Sandbox) => sandbox.activity === "waiting" || sandbox.requests.length > 0;

const GROUPS: [title: string, has: (sandbox: Sandbox) => boolean][] = [
  ["Waiting for you", needsUser],
  ["Ready to review", ({ activity, changes }) => activity !== "working" && changes !== 0],
  ["Running", ({ state }) => state === "running"],
  ["Stopped", () => true],
];

function Usage({ usage }: Pick<Sandbox, "usage">) {
  const [cpu, memory] = usage ? [percent(usage.cpu_percent), bytes(usage.memory_bytes)] : [];
  return (
    <>
      <span class="cell-cpu">{cpu}</span>
      <span class="cell-memory">{memory}</span>
    </>
  );
}

function Row({ sandbox }: { sandbox: Sandbox }) {
  // An event replaces only its own sandbox, so the other rows are not drawn again.
  return useMemo(() => {
    const { name, last_prompt, changes, lines } = sandbox;
    const isAsking = sandbox.activity === "waiting" && sandbox.requests.length === 0;
    return (
      <li class="sandbox-row" aria-label={name}>
        <span class="cell-activity">
          <Activity sandbox={sandbox} />
        </span>
        <div class="cell-main">
          <p>
            <a class="row-link" href={linkTo(name, isAsking ? "terminal" : undefined)}>
              {name}
            </a>
            <Text>{last_prompt?.slice(0, 300).replaceAll("\n", " ") ?? ""}</Text>
          </p>
          <p class="facts">
            <Setting sandbox={sandbox} />
          </p>
        </div>
        <span class="cell-changes">
          {changes !== 0 && <span>{changes === null ? "not counted" : plural(changes, "change")}</span>}
          {lines && <LineCounts {...lines} />}
        </span>
        <Usage usage={sandbox.usage} />
        <span class="cell-age">
          <Age since={sandbox.used} />
        </span>
      </li>
    );
  }, [sandbox]);
}

function Groups({ sandboxes }: { sandboxes: Sandbox[] }) {
  const titleOf = (sandbox: Sandbox) => GROUPS.find(([, has]) => has(sandbox))?.[0];
  return GROUPS.map(([title]) => {
    const members = sandboxes.filter((sandbox) => titleOf(sandbox) === title);
    const hasUsage = members.some(({ usage }) => usage);
    return (
      members.length > 0 && (
        <section key={title} class="group" aria-label={title}>
          <header class="sandbox-row">
            <h2>
              {title} <span class="count">{members.length}</span>
            </h2>
            <span class="cell-cpu">{hasUsage && "CPU"}</span>
            <span class="cell-memory">{hasUsage && "Memory"}</span>
            <span class="cell-age">Started</span>
          </header>
          <ul class="card">
            {members.map((sandbox) => (
              <Row key={sandbox.name} sandbox={sandbox} />
            ))}
          </ul>
        </section>
      )
    );
  });
}

export function Overview({ all }: { all: ReadonlyMap<string, Sandbox> }) {
  const [query, setQuery] = useState("");
  const page = useRef<HTMLDivElement>(null);
  const move = (key: number) => {
    const links = [...(page.current?.querySelectorAll<HTMLElement>(".row-link") ?? [])];
    neighbour(links, links.indexOf(document.activeElement as HTMLElement), key)?.focus();
  };
  useShortcuts("Sandboxes", [
    { keys: ["j", "k"], label: "Next, previous sandbox", repeats: true, run: move },
    { keys: ["Enter"], label: "Open it", run: () => move(0) },
  ]);
  if (all.size === 0) {
    return (
      <Empty icon="box" title="No sandboxes yet">
        <p>Start an agent in a project's directory, and it appears here.</p>
        <pre>cordon claude</pre>
      </Empty>
    );
  }
  const matches = ({ name, workspace, agent, branch, last_prompt, owner, metadata }: Sandbox) =>
    [name, baseName(workspace), agent, branch, last_prompt, owner, metadataText(metadata)]
      .join("\n")
      .toLowerCase()
      .includes(query.toLowerCase());
  const sandboxes = [...all.values()]
    .filter(matches)
    .sort((a, b) => b.used - a.used || a.name.localeCompare(b.name));
  return (
    <div class="scroll" ref={page}>
      <div class="page">
        <header class="page-head">
          <h1>Sandboxes</h1>
          <Search group="Sandboxes" label="Filter sandboxes" value={query} onChange={setQuery} />
        </header>
        <Requests of={[...all.values()]} showsNames />
        <Groups sandboxes={sandboxes} />
        {sandboxes.length === 0 && (
          <p class="nothing">
            No sandbox matches <Code>{query}</Code>.
          </p>
        )}
      </div>
    </div>
  );
}
