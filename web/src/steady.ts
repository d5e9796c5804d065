// Keeps live updates from changing what a click would apply or approve.
//
// While the pointer is on a guarded button, updates are held back, and the page says so. A
// guarded button that an update has made or moved ignores clicks for a moment, as the pointer may
// have been on its way. Buttons are keyed by what they act on, so a new subject makes a new button.
import { useLayoutEffect, useRef } from "preact/hooks";
import { Store, useStore } from "./store";

const SETTLE_MS = 500;
const RELEASE_MS = 1500;
const GUARDED = "[data-guarded]";

/** The buttons that ignore clicks now, each with the update that made or moved it. */
export const unsettled = new Store<ReadonlyMap<Element, symbol>>(new Map());
/** How many values are held back now. */
export const heldUpdates = new Store(0);
const isHolding = new Store(false);

let isOnButton = false;
let releaseTimer: number | undefined;

const updateHold = () => isHolding.set(isOnButton && releaseTimer === undefined);

function positions() {
  const found = new Map<Element, string>();
  for (const button of document.querySelectorAll(GUARDED)) {
    const { x, y } = button.getBoundingClientRect();
    found.set(button, `${Math.round(x)} ${Math.round(y)}`);
  }
  return found;
}

function unsettleMoved(before: Map<Element, string>) {
  const moved = [...positions()].filter(([button, position]) => before.get(button) !== position);
  if (moved.length === 0) return;
  const update = Symbol();
  unsettled.set(new Map([...unsettled.value, ...moved.map(([button]) => [button, update] as const)]));
  setTimeout(() => unsettled.set(new Map([...unsettled.value].filter(([, by]) => by !== update))), SETTLE_MS);
}

/** For a value that changes without the user's doing, and whose drawing may move buttons. */
export function useUnsettling(value: unknown) {
  const drawn = useRef(value);
  if (drawn.current === value) return;
  drawn.current = value;
  const before = positions();
  // This runs once Preact has drawn all, and before the next event.
  queueMicrotask(() => unsettleMoved(before));
}

/** Lets the result of the user's own action through, though the pointer is still on its button. */
export function release() {
  clearTimeout(releaseTimer);
  releaseTimer = window.setTimeout(() => {
    releaseTimer = undefined;
    updateHold();
  }, RELEASE_MS);
  updateHold();
}

export function trackPointer() {
  const pointAt = (target: EventTarget | null) => {
    isOnButton = target instanceof Element && !!target.closest(GUARDED);
    updateHold();
  };
  addEventListener("pointerover", (event) => pointAt(event.target));
  addEventListener("pointerout", (event) => pointAt(event.relatedTarget));
  addEventListener("blur", () => pointAt(null));
}

/** `latest`, except while updates are held back. Values are compared by identity. */
export function useSteady<T>(latest: T): T {
  const shown = useRef(latest);
  const isHeld = useStore(isHolding) && shown.current !== undefined && shown.current !== latest;
  if (!isHeld) shown.current = latest;
  useUnsettling(shown.current);
  useLayoutEffect(() => {
    if (!isHeld) return;
    heldUpdates.set(heldUpdates.value + 1);
    return () => heldUpdates.set(heldUpdates.value - 1);
  }, [isHeld]);
  return shown.current;
}
