// Tells the user of a waiting request through the browser, and counts them in the tab's title.
import type { Sandbox } from "./api-types";
import { go, linkTo } from "./route";
import { sandboxes } from "./server/live";
import { Store } from "./store";
import { visible } from "./widgets/text";

const isSupported = "Notification" in window;

export const mayAskToNotify = new Store(isSupported && Notification.permission === "default");

export async function askToNotify() {
  mayAskToNotify.set((await Notification.requestPermission()) === "default");
}

/** A sandbox has one notification at a time, so it cannot flood the desktop. */
function notify({ name, requests }: Sandbox) {
  const last = requests.at(-1);
  const notification = new Notification(`${name} is waiting for you`, {
    body: last ? visible(last.destination.slice(0, 200)) : "The agent has a question.",
    tag: name,
  });
  notification.onclick = () => {
    focus();
    go(linkTo(name, last ? "network" : "terminal"));
  };
  return notification;
}

export function notifyOfRequests() {
  let waiting = new Map<string, { ids: string[]; notification?: Notification }>();
  sandboxes.subscribe(() => {
    const before = waiting;
    waiting = new Map();
    for (const sandbox of sandboxes.value?.values() ?? []) {
      if (sandbox.activity !== "waiting" && sandbox.requests.length === 0) continue;
      const ids = sandbox.requests.map(({ id }) => id);
      const known = before.get(sandbox.name);
      const isNew = !known || ids.some((id) => !known.ids.includes(id));
      const mayNotify = isSupported && Notification.permission === "granted";
      waiting.set(sandbox.name, {
        ids,
        notification: isNew && mayNotify ? notify(sandbox) : known?.notification,
      });
    }
    for (const [name, { notification }] of before) if (!waiting.has(name)) notification?.close();
    document.title = waiting.size > 0 ? `(${waiting.size}) Cordon` : "Cordon";
  });
}
