// Keeps live updates from changing what a click would apply or approve.
//
// While the pointer is on a guarded button, updates are held back, and the page says so. For a
// moment after an update, guarded buttons ignore clicks, as the pointer may have been on its way.
import { useLayoutEffect, useRef } from "preact/hooks";
import { Store, useStore } from "./store";

const SETTLE_MS = 500;
const RELEASE_MS = 1500;

export const isSettled = new Store(true);
/** How many values are held back now. */
export const heldUpdates = new Store(0);
const isHolding = new Store(false);

let isOnButton = false;
let releaseTimer: number | undefined;
let settleTimer: number | undefined;

const updateHold = () => isHolding.set(isOnButton && releaseTimer === undefined);

export function unsettle() {
  isSettled.set(false);
  clearTimeout(settleTimer);
  settleTimer = window.setTimeout(() => isSettled.set(true), SETTLE_MS);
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
    isOnButton = target instanceof Element && !!target.closest("[data-guarded]");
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
  const hasChanged = !isHeld && shown.current !== undefined && shown.current !== latest;
  if (!isHeld) shown.current = latest;
  useLayoutEffect(() => {
    if (hasChanged) unsettle();
  });
  useLayoutEffect(() => {
    if (!isHeld) return;
    heldUpdates.set(heldUpdates.value + 1);
    return () => heldUpdates.set(heldUpdates.value - 1);
  }, [isHeld]);
  return shown.current;
}
