// Modal dialogs. One is opened with the values that it shows, so no live update can change it.
import { type ComponentChildren, Fragment } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { number, sentence } from "../format";
import { hasStatus, messageOf } from "../server/client";
import { Store, useStore } from "../store";
import { Icon } from "./icon";
import { Text } from "./text";

const shown = new Store<{ id: number; content: ComponentChildren } | null>(null);
let lastId = 0;

export const openDialog = (content: ComponentChildren) => shown.set({ id: ++lastId, content });
export const closeDialog = () => shown.set(null);

export function Dialogs() {
  const dialog = useStore(shown);
  return dialog && <Fragment key={dialog.id}>{dialog.content}</Fragment>;
}

export function Dialog({
  title,
  children,
  wide,
}: {
  title: string;
  children: ComponentChildren;
  wide?: boolean;
}) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    dialog?.querySelector<HTMLElement>("[data-first]")?.focus();
    return () => dialog?.close();
  }, []);
  return (
    <dialog ref={element} class={wide ? "wide" : undefined} aria-label={title} onCancel={closeDialog}>
      <h2>{title}</h2>
      {children}
    </dialog>
  );
}

interface ConfirmProps {
  title: string;
  /** The button's text, which says what it does. */
  action: string;
  /** The dialog closes when this succeeds, and shows why if it does not. */
  run: () => Promise<unknown>;
  children: ComponentChildren;
  /** The focus then starts on Cancel. */
  destructive?: boolean;
  disabled?: boolean;
}

export function Confirm({ title, action, run, children, destructive, disabled }: ConfirmProps) {
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<unknown>();
  const isOutdated = hasStatus(error, 409);
  const submit = (event: Event) => {
    event.preventDefault();
    if (isBusy) return;
    const own = shown.value;
    setBusy(true);
    run()
      .then(() => shown.value === own && closeDialog(), setError)
      .finally(() => setBusy(false));
  };
  return (
    <Dialog title={title}>
      <form
        onSubmit={submit}
        onKeyDown={(event) => event.repeat && event.key === "Enter" && event.preventDefault()}
      >
        <div class="dialog-body">{children}</div>
        {error !== undefined && (
          <Note tone="failure">
            <Text multiline>{sentence(messageOf(error))}</Text>
          </Note>
        )}
        <footer>
          <button type="button" class="button" data-first={destructive || undefined} onClick={closeDialog}>
            {isOutdated ? "Look again" : "Cancel"}
          </button>
          <button
            type="submit"
            class={`button ${destructive ? "danger" : "primary"}`}
            data-first
            aria-busy={isBusy}
            disabled={disabled === true || isOutdated}
          >
            {action}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}

export function Note({ tone, children }: { tone: "warning" | "failure"; children: ComponentChildren }) {
  return (
    <div class={`note ${tone}`} role="alert">
      <Icon name="alert" />
      <div>{children}</div>
    </div>
  );
}

const MAX_ITEMS = 200;

export function ItemList<T>({ items, children }: { items: T[]; children: (item: T) => ComponentChildren }) {
  if (items.length === 0) return null;
  return (
    <ul class="item-list">
      {items.slice(0, MAX_ITEMS).map((item) => (
        <li>{children(item)}</li>
      ))}
      {items.length > MAX_ITEMS && <li class="muted">and {number(items.length - MAX_ITEMS)} more</li>}
    </ul>
  );
}

interface FieldProps<T> {
  value: T;
  onChange: (value: T) => void;
  children: ComponentChildren;
}

export const Checkbox = ({ value, onChange, children }: FieldProps<boolean>) => (
  <label class="choice">
    <input type="checkbox" checked={value} onChange={(event) => onChange(event.currentTarget.checked)} />
    <span>{children}</span>
  </label>
);

export function Choices<T>({
  value,
  onChange,
  options,
}: Omit<FieldProps<T>, "children"> & { options: [T, string][] }) {
  return (
    <div role="radiogroup">
      {options.map(([option, label]) => (
        <label class="choice">
          <input type="radio" name="choice" checked={value === option} onChange={() => onChange(option)} />
          <span>{label}</span>
        </label>
      ))}
    </div>
  );
}

export const TextField = ({ value, onChange, children }: FieldProps<string>) => (
  <label class="field">
    {children}
    <input
      required
      data-first
      spellcheck={false}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  </label>
);
