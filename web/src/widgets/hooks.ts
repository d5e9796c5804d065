import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { Store } from "../store";

// The style sheets have the same bound.
const narrow = matchMedia("(max-width: 760px)");
export const isNarrow = new Store(narrow.matches);
narrow.addEventListener("change", () => isNarrow.set(narrow.matches));

/** The visible part of a scrolling element, and a function that measures it again at once. */
export function useViewport(element: RefObject<HTMLElement | null>) {
  const [viewport, setViewport] = useState({ top: 0, width: 0, height: 0 });
  const [measure] = useState(() => () => {
    if (!element.current) return;
    const { scrollTop: top, clientWidth: width, clientHeight: height } = element.current;
    setViewport((old) =>
      old.top === top && old.width === width && old.height === height ? old : { top, width, height },
    );
  });
  useLayoutEffect(() => {
    const scroller = element.current;
    if (!scroller) return;
    const observer = new ResizeObserver(measure);
    observer.observe(scroller);
    scroller.addEventListener("scroll", measure, { passive: true });
    measure();
    return () => {
      observer.disconnect();
      scroller.removeEventListener("scroll", measure);
    };
  }, [element, measure]);
  return [viewport, measure] as const;
}

/** Seconds since the epoch, renewed at that interval. */
export function useNow(intervalSeconds: number) {
  const [, tick] = useState({});
  useEffect(() => {
    const timer = setInterval(() => tick({}), intervalSeconds * 1000);
    return () => clearInterval(timer);
  }, [intervalSeconds]);
  return Date.now() / 1000;
}

export function toggled<T>(set: ReadonlySet<T>, item: T): ReadonlySet<T> {
  const next = new Set(set);
  if (!next.delete(item)) next.add(item);
  return next;
}
