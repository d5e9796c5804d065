// Two attempts at one project, side by side.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo } from "preact/hooks";
import type { Sandbox } from "../api-types";
import { ComparisonView } from "../diff/comparison-view";
import { plural } from "../format";
import { go, linkTo } from "../route";
import { Activity, LineCounts } from "../widgets/badges";
import { Button } from "../widgets/button";
import { openDialog } from "../widgets/dialog";
import { Empty } from "../widgets/states";
import { Text } from "../widgets/text";
import type { ScreenProps } from "./sandbox";
import { ForkDialog } from "./turn-dialogs";

function Attempt({
  sandbox,
  sign,
  children,
}: {
  sandbox: Sandbox;
  sign: "−" | "+";
  children: ComponentChildren;
}) {
  const { name, changes, lines, last_prompt } = sandbox;
  return (
    <section class="attempt" aria-label={name}>
      <header>
        <span class={`tag ${sign === "+" ? "success" : "failure"}`}>{sign}</span>
        {children}
        <Activity sandbox={sandbox} />
        <span class="spacer" />
        {changes !== null && <span class="muted wide-only">{plural(changes, "change")}</span>}
        {lines && <LineCounts {...lines} />}
        <a class="button small" href={linkTo(name)}>
          Review
        </a>
      </header>
      {last_prompt && (
        <p class="muted">
          <Text>{last_prompt.replaceAll("\n", " ")}</Text>
        </p>
      )}
    </section>
  );
}

export function CompareScreen({ sandbox, all, detail }: ScreenProps) {
  const { name } = sandbox;
  const others = [...all.values()].filter(
    (each) => each.workspace === sandbox.workspace && each.name !== name,
  );
  const other = others.find((each) => each.name === detail) ?? others.sort((a, b) => b.used - a.used)[0];
  const against = other?.name;
  const comparison = useMemo(() => ({ against }), [against]);
  // The choice goes into the address, so that the server watches that sandbox too.
  useLayoutEffect(() => {
    if (against && against !== detail) location.replace(linkTo(name, "compare", against));
  }, [name, against, detail]);

  if (!other) {
    return (
      <Empty icon="columns" title="No other attempt to compare with">
        <p>A second sandbox of the same project appears here, side by side with this one.</p>
        <Button icon="branch" onClick={() => openDialog(<ForkDialog name={name} />)}>
          Fork this sandbox
        </Button>
      </Empty>
    );
  }
  return (
    <>
      <div class="attempts">
        <Attempt sandbox={other} sign="−">
          <select
            aria-label="Compare with"
            value={other.name}
            onChange={(event) => go(linkTo(name, "compare", event.currentTarget.value))}
          >
            {others
              .map((each) => each.name)
              .sort()
              .map((each) => (
                <option key={each}>{each}</option>
              ))}
          </select>
        </Attempt>
        <Attempt sandbox={sandbox} sign="+">
          <strong>{name}</strong>
        </Attempt>
      </div>
      <ComparisonView
        key={against}
        name={name}
        comparison={comparison}
        isAlwaysSplit
        empty={<Empty icon="check" title="The two have the same files" />}
      />
    </>
  );
}
