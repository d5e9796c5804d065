import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { messageOf } from "../server/client";
import { connection } from "../server/live";
import { unsettled } from "../steady";
import { useStore } from "../store";
import { Icon, type IconName } from "./icon";
import { toast } from "./toasts";

interface Props {
  /** The button is busy until a returned promise settles. */
  onClick: () => unknown;
  children?: ComponentChildren;
  icon?: IconName;
  /** The tooltip, and the name of a button that has only an icon. */
  title?: string;
  kind?: "primary" | "danger" | "quiet";
  small?: boolean;
  disabled?: boolean;
  pressed?: boolean;
  guarded?: boolean;
}

/** Runs an action of the user's, and shows its failure. */
export async function attempt(action: () => unknown) {
  try {
    await action();
  } catch (error) {
    toast("failure", messageOf(error));
  }
}

export function Button({ onClick, children, icon, title, kind, small, disabled, pressed, guarded }: Props) {
  const [isBusy, setBusy] = useState(false);
  const element = useRef<HTMLButtonElement>(null);
  const isUnsettled = () => !!element.current && unsettled.value.has(element.current);
  const click = (event: MouseEvent) => {
    if (isBusy || disabled) return;
    // A key has `detail` 0, and acts on the focused button, which no update can replace.
    if (event.detail > 0 && isUnsettled()) {
      toast("warning", "That changed just before your click, so nothing was done. Look again, then click.");
      return;
    }
    if (guarded && event.detail > 1) return;
    setBusy(true);
    void attempt(onClick).then(() => setBusy(false));
  };
  return (
    <button
      ref={element}
      type="button"
      class={["button", kind, small && "small", !children && "square", disabled && "disabled"]
        .filter(Boolean)
        .join(" ")}
      title={title}
      aria-label={children ? undefined : title}
      aria-disabled={disabled === true || isBusy || isUnsettled()}
      aria-busy={isBusy}
      aria-pressed={pressed}
      data-guarded={guarded}
      onClick={click}
    >
      {icon && <Icon name={icon} />}
      {children && <span class="label">{children}</span>}
    </button>
  );
}

/** For what applies, approves or discards. See steady.ts. */
export function GuardedButton(props: Props) {
  useStore(unsettled);
  const isLive = useStore(connection) === "live";
  return <Button {...props} guarded disabled={props.disabled === true || !isLive} />;
}
