// The frame around every screen.
import type { ComponentChildren } from "preact";
import { useErrorBoundary, useLayoutEffect } from "preact/hooks";
import { useShortcuts } from "./keys";
import { askToNotify, mayAskToNotify } from "./notifications";
import { go, linkTo, place } from "./route";
import { showHelp } from "./screens/help";
import { needsUser, Overview } from "./screens/overview";
import { SandboxScreen } from "./screens/sandbox";
import { messageOf } from "./server/client";
import { connect, connection, sandboxes } from "./server/live";
import { heldUpdates, useUnsettling } from "./steady";
import { useStore } from "./store";
import { isDark, toggleTheme } from "./theme";
import { Button } from "./widgets/button";
import { closeDialog, Dialogs } from "./widgets/dialog";
import { Icon } from "./widgets/icon";
import { Empty, Failed, Loading } from "./widgets/states";
import { Code } from "./widgets/text";
import { Toasts } from "./widgets/toasts";

function TopBar() {
  const { name } = useStore(place);
  const all = useStore(sandboxes);
  const isHeld = useStore(heldUpdates) > 0;
  const dark = useStore(isDark);
  const mayAsk = useStore(mayAskToNotify);
  const waiting = [...(all?.values() ?? [])].filter((each) => needsUser(each) && each.name !== name).length;
  return (
    <header class="top-bar">
      <a class="brand" href={linkTo()}>
        <img src="/icon.svg" alt="" />
        <span class={name && "wide-only"}>Cordon</span>
      </a>
      {name && <h1>{name}</h1>}
      <span class="spacer" />
      <span role="status">
        {isHeld && (
          <span class="tag accent">
            Updates wait<span class="wide-only"> while you point at a button</span>
          </span>
        )}
      </span>
      {name && waiting > 0 && (
        <a class="tag warning" href={linkTo()}>
          {waiting} waiting<span class="wide-only"> elsewhere</span>
        </a>
      )}
      {mayAsk && (
        <Button
          kind="quiet"
          icon="bell"
          title="Get a notification when a sandbox waits for you"
          onClick={askToNotify}
        >
          Notify me
        </Button>
      )}
      <Button
        kind="quiet"
        icon={dark ? "sun" : "moon"}
        title={dark ? "Light theme" : "Dark theme"}
        onClick={toggleTheme}
      />
      <Button kind="quiet" icon="help" title="Keyboard shortcuts (?)" onClick={showHelp} />
    </header>
  );
}

function Screen() {
  const { name, tab, detail } = useStore(place);
  const all = useStore(sandboxes);
  const state = useStore(connection);
  if (state === "unauthorized") {
    return (
      <Empty icon="key" title="This tab has no access">
        <p>
          Open the address that <Code>cordon ui</Code> printed. It holds a token, which is new at every start.
        </p>
      </Empty>
    );
  }
  if (!all) return <Loading />;
  if (name === undefined) return <Overview all={all} />;
  const sandbox = all.get(name);
  if (sandbox) return <SandboxScreen key={name} {...{ sandbox, all, tab, detail }} />;
  return (
    <Empty icon="box" title="There is no such sandbox">
      <p>It may have been removed.</p>
      <a class="button" href={linkTo()}>
        All sandboxes
      </a>
    </Empty>
  );
}

function Boundary({ children }: { children: ComponentChildren }) {
  const [error] = useErrorBoundary(console.error) as [unknown, unknown];
  if (error === undefined) return <>{children}</>;
  return <Failed title="The page has failed" error={messageOf(error)} retry={() => location.reload()} />;
}

export function App() {
  const { name, tab, detail } = useStore(place);
  const isLost = useStore(connection) === "lost";
  const other = tab === "compare" ? detail : undefined;
  useLayoutEffect(() => connect([name ?? [], other ?? []].flat()), [name, other]);
  useLayoutEffect(closeDialog, [name, tab]);
  // The banner moves all that is below it.
  useUnsettling(isLost);
  useShortcuts("Everywhere", [
    { keys: ["?"], label: "This help", run: showHelp },
    { keys: ["g"], label: "Go to all sandboxes", run: () => go(linkTo()) },
    { keys: ["t"], label: "Light or dark", run: toggleTheme },
  ]);
  return (
    <>
      <TopBar />
      {isLost && (
        <p class="banner" role="alert">
          <Icon name="alert" />
          <span>
            <strong>Disconnected.</strong> What you see may be out of date. If <Code>cordon ui</Code> has
            ended, start it again and open its new address.
          </span>
        </p>
      )}
      <main class={isLost ? "outdated" : undefined}>
        <Boundary>
          <Screen />
        </Boundary>
      </main>
      <Dialogs />
      <Toasts />
    </>
  );
}
