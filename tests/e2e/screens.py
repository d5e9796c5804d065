"""A real terminal emulator, tmux, whose screen a test can read and whose window it can close."""

import shlex
import time

from box import TIMEOUT


class Window:
    """A shell in a terminal of its own."""

    def __init__(self, box, name, rows, columns):
        self.box, self.socket = box, box.root / f"{name}.tmux"
        shell = "env PS1='host> ' bash --norc --noprofile"
        self.tmux("-f", "/dev/null", "-u", "new-session", "-d", "-x", columns, "-y", rows, shell)
        self.wait_for("host>")

    def tmux(self, *arguments):
        return self.box.call(["tmux", "-S", self.socket, *arguments]).ok()

    def text(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def history(self):
        return self.text("-J", "-S", "-")

    def flag(self, name):
        return self.tmux("display", "-p", f"#{{{name}}}").strip()

    def wait_for(self, *parts):
        deadline = time.monotonic() + TIMEOUT
        while True:
            text = self.text("-J")
            if all(part in text for part in parts):
                return text
            assert time.monotonic() < deadline, f"{parts} never showed in:\n{text}"
            time.sleep(0.03)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.press("-l", text)

    def enter(self, line):
        self.type(line)
        self.press("Enter")

    def cordon(self, *arguments):
        """Through a script, as a long line would fill the screen, and be taken for output."""
        command = shlex.join(map(str, [self.box.program, *arguments]))
        script = self.box.write(self.socket.with_suffix(".sh"), f'{command}\necho "status=$?."\n')
        self.enter(f". {script}")

    def resize(self, rows, columns):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def close(self):
        self.box.call(["tmux", "-S", self.socket, "kill-server"])
