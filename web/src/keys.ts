// Keyboard shortcuts. The help overlay lists those that are registered, so it cannot fall behind.
import { useLayoutEffect, useRef } from "preact/hooks";

export interface Shortcut {
  /** Values of KeyboardEvent.key. `run` gets the index of the one that was pressed. */
  keys: string[];
  label: string;
  run: (index: number) => void;
  /** Whether holding the key down repeats it. */
  repeats?: boolean;
}

export interface ShortcutGroup {
  title: string;
  shortcuts: Shortcut[];
}

const groups = new Set<{ current: ShortcutGroup }>();

export function activeShortcuts(): ShortcutGroup[] {
  const byTitle = new Map<string, Shortcut[]>();
  for (const { current } of groups) {
    byTitle.set(current.title, [...(byTitle.get(current.title) ?? []), ...current.shortcuts]);
  }
  return [...byTitle]
    .map(([title, shortcuts]) => ({ title, shortcuts }))
    .filter((group) => group.shortcuts.length);
}

export function useShortcuts(title: string, shortcuts: (Shortcut | false | undefined)[]) {
  const group = useRef<ShortcutGroup>({ title, shortcuts: [] });
  group.current = { title, shortcuts: shortcuts.filter((shortcut) => !!shortcut) };
  useLayoutEffect(() => {
    groups.add(group);
    return () => void groups.delete(group);
  }, []);
}

function belongsToTarget({ target, key }: KeyboardEvent) {
  if (!(target instanceof Element)) return false;
  if (target.closest("input:not([type=checkbox]), textarea, select")) return true;
  return (key === "Enter" || key === " ") && !!target.closest("a, button, summary");
}

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
    if (belongsToTarget(event) || document.querySelector("dialog[open]")) return;
    const all = activeShortcuts().flatMap((group) => group.shortcuts);
    const shortcut = all.find(({ keys }) => keys.includes(event.key));
    if (!shortcut) return;
    event.preventDefault();
    if (!event.repeat || shortcut.repeats) shortcut.run(shortcut.keys.indexOf(event.key));
  });
}

/** The item after `index` for a pair's first key, or the one before for its second. */
export const neighbour = <T>(items: readonly T[], index: number, key: number): T | undefined =>
  items[Math.max(0, Math.min(items.length - 1, key === 0 ? index + 1 : index - 1))];
