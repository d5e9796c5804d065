import { useRef } from "preact/hooks";
import { useShortcuts } from "../keys";
import { Icon } from "./icon";

interface Props {
  label: string;
  /** The title of the shortcuts that "/" is listed among. */
  group: string;
  value: string;
  onChange: (value: string) => void;
}

export function Search({ label, group, value, onChange }: Props) {
  const input = useRef<HTMLInputElement>(null);
  useShortcuts(group, [{ keys: ["/"], label, run: () => input.current?.focus() }]);
  const leave = (event: KeyboardEvent) => {
    if (event.key === "Escape") onChange("");
    if (event.key === "Escape" || event.key === "Enter") input.current?.blur();
  };
  return (
    <label class="search">
      <Icon name="search" />
      <input
        ref={input}
        aria-label={label}
        placeholder={label}
        spellcheck={false}
        value={value}
        onInput={(event) => onChange(event.currentTarget.value)}
        onKeyDown={leave}
      />
      <kbd>/</kbd>
    </label>
  );
}
