// Joins xterm.js to a sandbox's terminal. This module is loaded only when one is shown.
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import type { Size } from "../api-types";
import { call, messageOf, stream } from "../server/client";
import { withAdoptedStyles } from "./csp";

export type Status =
  | { kind: "connecting" | "attached" | "lost" }
  | { kind: "ended"; exitCode: number; message: string | null }
  | { kind: "refused"; message: string };

const OSC_HYPERLINK = 8;
const OSC_CLIPBOARD = 52;
// xterm.js loops as often as these sequences ask, which can be two billion times: insert and delete
// lines, scroll up and down, tab forward and back, and repeat a character.
const COUNTED_SEQUENCES = ["L", "M", "S", "T", "I", "Z", "b"];
const MAX_COUNT = 1000;
// xterm.js lets the rest of the page run only between two writes.
const WRITE_BYTES = 1024;
const MAX_KEYS = 16_384;

// Agents choose their colours for a dark terminal, so it is dark in both themes.
const THEME = {
  background: "#0f1115",
  foreground: "#dde1e8",
  cursor: "#dde1e8",
  selectionBackground: "#33415f",
  red: "#f4796f",
  green: "#62c98a",
  yellow: "#e3b558",
  blue: "#7ea2ff",
  magenta: "#c79bf5",
  cyan: "#5fc9d3",
  brightBlack: "#79818f",
};

function createTerminal(parent: HTMLElement) {
  const terminal = new Terminal({
    fontFamily: getComputedStyle(parent).getPropertyValue("--mono"),
    fontSize: 13,
    lineHeight: 1.15,
    scrollback: 5000,
    theme: THEME,
    logLevel: "off",
  });
  // The workload may neither disguise a link nor touch the clipboard.
  for (const code of [OSC_HYPERLINK, OSC_CLIPBOARD]) terminal.parser.registerOscHandler(code, () => true);
  for (const final of COUNTED_SEQUENCES) {
    terminal.parser.registerCsiHandler({ final }, ([count]) => Number(count) > MAX_COUNT);
  }
  // Tab and Escape belong to the agent, so the keyboard needs another way out.
  terminal.attachCustomKeyEventHandler((event) => {
    if (!event.ctrlKey || event.key !== "]") return true;
    terminal.blur();
    return false;
  });
  withAdoptedStyles(() => terminal.open(parent));
  return terminal;
}

/** Sends keys and sizes one request at a time, which keeps their order. */
function forwardInput(terminal: Terminal, id: string, signal: AbortSignal, onFailure: () => void) {
  let keys = ""; // one byte in each character
  let size: Size | undefined;
  let isBusy = false;
  const flush = async () => {
    if (isBusy) return;
    isBusy = true;
    while (keys || size) {
      const request = { data: keys ? btoa(keys.slice(0, MAX_KEYS)) : undefined, size };
      [keys, size] = [keys.slice(MAX_KEYS), undefined];
      await call("POST /api/terminals/:id", id, request, signal);
    }
    isBusy = false;
  };
  const send = (bytes: string) => {
    keys += bytes;
    flush().catch(onFailure);
  };
  terminal.onBinary(send);
  terminal.onData((text) =>
    send(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("")),
  );
  terminal.onResize(({ rows, cols }) => {
    size = { rows, columns: cols };
    send("");
  });
}

/** Resolves once it is parsed, which keeps a flood of output in the server and out of this tab. */
function write(terminal: Terminal, base64: string) {
  const bytes = Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));
  let at = 0;
  for (; at + WRITE_BYTES < bytes.length; at += WRITE_BYTES)
    terminal.write(bytes.subarray(at, at + WRITE_BYTES));
  return new Promise<void>((resolve) => terminal.write(bytes.subarray(at), resolve));
}

async function relay(
  terminal: Terminal,
  name: string,
  signal: AbortSignal,
  report: (status: Status) => void,
) {
  let status: Status = { kind: "connecting" };
  const lose = () => status.kind === "attached" && report((status = { kind: "lost" }));
  const size = { rows: terminal.rows, columns: terminal.cols };
  try {
    for await (const events of stream("POST /api/sandboxes/:name/terminal", name, size, signal)) {
      for (const event of events) {
        if (event.type === "open") {
          forwardInput(terminal, event.id, signal, lose);
          report((status = { kind: "attached" }));
        } else if (event.type === "output") {
          await write(terminal, event.data);
        } else if (event.type === "end") {
          terminal.options.disableStdin = true;
          report((status = { kind: "ended", exitCode: event.exit_code, message: event.message }));
        }
      }
    }
  } catch (error) {
    if (status.kind === "connecting") report({ kind: "refused", message: messageOf(error) });
  }
  lose();
}

/** Shows the terminal in `parent` until `signal` aborts. Returns a function that focuses it. */
export function attach(
  parent: HTMLElement,
  name: string,
  signal: AbortSignal,
  onStatus: (status: Status) => void,
) {
  const terminal = createTerminal(parent);
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  fit.fit();
  const observer = new ResizeObserver(() => fit.fit());
  observer.observe(parent);
  signal.addEventListener("abort", () => {
    observer.disconnect();
    terminal.dispose();
  });
  void relay(terminal, name, signal, (status) => signal.aborted || onStatus(status));
  return () => terminal.focus();
}
