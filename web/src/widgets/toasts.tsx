// The results of actions, in a corner.
import { sentence } from "../format";
import { Store, useStore } from "../store";
import { Icon } from "./icon";
import { Text } from "./text";

interface Toast {
  id: number;
  tone: "success" | "warning" | "failure";
  title: string;
  lines: string[];
}

const MAX_TOASTS = 3;
const MAX_LINES = 6;
const SHOWN_MS = { success: 5000, warning: 12_000, failure: 30_000 };

const toasts = new Store<Toast[]>([]);
let lastId = 0;

const dismiss = (id: number) => toasts.set(toasts.value.filter((each) => each.id !== id));

export function toast(tone: Toast["tone"], title: string, lines: string[] = []) {
  const id = ++lastId;
  const others = toasts.value.filter((each) => each.title !== title);
  toasts.set([...others, { id, tone, title, lines }].slice(-MAX_TOASTS));
  setTimeout(() => dismiss(id), SHOWN_MS[tone]);
}

export function Toasts() {
  return (
    <div class="toasts" role="log" aria-label="Results">
      {useStore(toasts).map(({ id, tone, title, lines }) => (
        <div key={id} class={`toast ${tone}`}>
          <Icon name={tone === "success" ? "check" : "alert"} />
          <div>
            <Text multiline>{sentence(title)}</Text>
            {lines.slice(0, MAX_LINES).map((line) => (
              <p>
                <Text>{line}</Text>
              </p>
            ))}
            {lines.length > MAX_LINES && <p>and {lines.length - MAX_LINES} more</p>}
          </div>
          <button
            type="button"
            class="button quiet small square"
            aria-label="Dismiss"
            onClick={() => dismiss(id)}
          >
            <Icon name="close" />
          </button>
        </div>
      ))}
    </div>
  );
}
