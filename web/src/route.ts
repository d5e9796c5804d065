// Where the user is, kept in the URL's fragment: #/ or #/NAME/TAB/DETAIL.
import { takeToken } from "./server/token";
import { Store } from "./store";

export const TABS = ["changes", "turns", "network", "terminal", "compare", "policy"] as const;
export type Tab = (typeof TABS)[number];

export interface Place {
  name?: string;
  tab: Tab;
  /** A turn's number, or the sandbox to compare with. */
  detail?: string;
}

function current(): Place {
  const [, name, tab, detail] = /^#\/([\w.-]+)(?:\/(\w+))?(?:\/([\w.-]+))?$/.exec(location.hash) ?? [];
  return { name, tab: TABS.find((each) => each === tab) ?? "changes", detail };
}

export const place = new Store(current());

export const linkTo = (name?: string, tab?: Tab, detail?: string | number) =>
  `#/${[name, tab, detail].filter((part) => part !== undefined).join("/")}`;

export function go(link: string) {
  location.hash = link;
}

/** A tab that the browser opens by itself gets no copy of sessionStorage, and so no token. */
function openInNewTab(event: MouseEvent) {
  const link = event.target instanceof Element && event.target.closest<HTMLAnchorElement>('a[href^="#/"]');
  if (!link || !(event.button === 1 || (event.button === 0 && (event.ctrlKey || event.metaKey)))) return;
  event.preventDefault();
  window.open(link.href);
}

export function followLinks() {
  addEventListener("hashchange", () => (takeToken() ? location.reload() : place.set(current())));
  addEventListener("click", openInNewTab);
  addEventListener("auxclick", openInNewTab);
}
