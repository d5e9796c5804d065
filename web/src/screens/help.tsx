// The keys that work on the current screen.
import { activeShortcuts } from "../keys";
import { closeDialog, Dialog, openDialog } from "../widgets/dialog";

const KEY_NAMES: Record<string, string> = { ArrowDown: "↓", ArrowUp: "↑", PageDown: "PgDn", PageUp: "PgUp" };

function Keys({ keys }: { keys: string[] }) {
  const [first, last] = [keys[0], keys.at(-1)];
  if (keys.length > 2) {
    return (
      <>
        <kbd>{first}</kbd>–<kbd>{last}</kbd>
      </>
    );
  }
  return keys.map((key) => <kbd>{KEY_NAMES[key] ?? key.replace(/^[A-Z]$/, "Shift $&")}</kbd>);
}

export function showHelp() {
  openDialog(
    <Dialog wide title="Keyboard shortcuts">
      <div class="dialog-body help">
        {activeShortcuts().map(({ title, shortcuts }) => (
          <section>
            <h3>{title}</h3>
            <dl>
              {shortcuts.map(({ keys, label }) => (
                <div>
                  <dt>{label}</dt>
                  <dd>
                    <Keys keys={keys} />
                  </dd>
                </div>
              ))}
            </dl>
          </section>
        ))}
      </div>
      <footer>
        <button type="button" class="button" data-first onClick={closeDialog}>
          Close
        </button>
      </footer>
    </Dialog>,
  );
}
