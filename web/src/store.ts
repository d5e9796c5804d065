// A value that lives outside the components, and redraws those that use it.
import { useLayoutEffect, useState } from "preact/hooks";

export class Store<T> {
  private readonly listeners = new Set<() => void>();

  constructor(private current: T) {}

  get value() {
    return this.current;
  }

  set(value: T) {
    if (value === this.current) return;
    this.current = value;
    for (const listener of [...this.listeners]) listener();
  }

  subscribe(listener: () => void) {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, redraw] = useState({ value: store.value });
  useLayoutEffect(() => {
    const update = () => redraw((seen) => (seen.value === store.value ? seen : { value: store.value }));
    update();
    return store.subscribe(update);
  }, [store]);
  return store.value;
}

/** A choice that outlasts the tab. The first of `choices` is the default. */
export function preference<T extends string>(key: string, choices: readonly [T, ...T[]]): Store<T> {
  const store = new Store(choices.find((choice) => choice === localStorage.getItem(key)) ?? choices[0]);
  store.subscribe(() => localStorage.setItem(key, store.value));
  return store;
}
