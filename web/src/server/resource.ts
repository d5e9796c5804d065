// Something fetched from the server and kept up to date.
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { messageOf } from "./client";
import { type Topic, watch } from "./live";

export interface Resource<T> {
  /** The last good reply, which stays while a newer one is fetched or has failed. */
  data?: T;
  error?: string;
  retry: () => void;
}

type Load<T> = (signal: AbortSignal) => Promise<T>;

/** Runs one load at a time. Changes during a load cause one more, so a busy sandbox builds no queue. */
class Loader<T> {
  private readonly controller = new AbortController();
  private isBusy = false;
  private isOutdated = false;
  private text = "";
  state: Omit<Resource<T>, "retry"> = {};
  onChange?: () => void;

  constructor(private readonly load: Load<T>) {}

  readonly refresh = () => {
    this.isOutdated = true;
    if (!this.isBusy) void this.run();
  };

  stop() {
    this.controller.abort();
  }

  private async run() {
    this.isBusy = true;
    while (this.isOutdated && !this.controller.signal.aborted) {
      this.isOutdated = false;
      try {
        const data = await this.load(this.controller.signal);
        // An equal reply keeps the old object, so that nothing counts as having changed.
        const text = JSON.stringify(data);
        this.state = { data: text === this.text ? this.state.data : data };
        this.text = text;
      } catch (error) {
        this.state = { data: this.state.data, error: messageOf(error) };
      }
      this.onChange?.();
    }
    this.isBusy = false;
  }
}

/** Loads again when `topic` changes in one of the named sandboxes. A new `load` starts afresh. */
export function useResource<T>(
  load: Load<T>,
  topic: Topic | null,
  name: string,
  other?: string,
): Resource<T> {
  const loader = useMemo(() => new Loader(load), [load]);
  const [, redraw] = useState({});
  useLayoutEffect(() => {
    loader.onChange = () => redraw({});
    loader.refresh();
    return () => loader.stop();
  }, [loader]);
  useLayoutEffect(() => (topic ? watch(name, topic, loader.refresh) : undefined), [loader, name, topic]);
  useLayoutEffect(
    () => (topic && other ? watch(other, topic, loader.refresh) : undefined),
    [loader, other, topic],
  );
  return { ...loader.state, retry: loader.refresh };
}
