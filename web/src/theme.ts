// Light or dark: the system's choice, unless the user has made one here.
import { preference, Store } from "./store";

const system = matchMedia("(prefers-color-scheme: dark)");
const choice = preference("theme", ["system", "light", "dark"]);

export const isDark = new Store(false);

function update() {
  const dark = choice.value === "system" ? system.matches : choice.value === "dark";
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  isDark.set(dark);
}

export function followTheme() {
  system.addEventListener("change", update);
  choice.subscribe(update);
  update();
}

/** Switching back to the system's theme follows the system again. */
export function toggleTheme() {
  if (isDark.value !== system.matches) choice.set("system");
  else choice.set(isDark.value ? "light" : "dark");
}
