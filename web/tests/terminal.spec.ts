// The agent's terminal.
import { expect, test } from "./fixtures";

test("the terminal shows the agent's screen, takes keys and outlives the page", async ({ box, ui, page }) => {
  const script = String.raw`printf '\033[38;2;1;200;3mready\033[m\n'
    while read -r line; do [ "$line" != quit ] || exit 3; echo "got $line at $(stty size)"; done`;
  await box.cordon("run", "--detach", "--name", "work", "--", "sh", "-c", script);
  await box.create("plain");
  await ui.open("plain/terminal");
  await expect(page.getByText("No terminal to show")).toBeVisible();

  await ui.go("work/terminal");
  const screen = page.locator(".xterm-rows");
  await expect(screen.getByText("ready")).toHaveCSS("color", "rgb(1, 200, 3)");
  await expect(screen).toHaveCSS("font-size", "13px");
  await page.keyboard.type("ig1 é\n");
  await expect(screen).toContainText(/got g1 é at \d+ 1\d\d/);
  await page.setViewportSize({ width: 600, height: 800 });
  await expect(async () => {
    await page.keyboard.type("narrow\n");
    await expect(screen).toContainText(/got narrow at \d+ \d\d(?!\d)/, { timeout: 1000 });
  }).toPass();

  await page.keyboard.press("Control+]");
  await page.keyboard.press("1");
  await expect(page.getByText("Nothing to review")).toBeVisible();
  await page.keyboard.press("4");
  await expect(screen).toContainText("got narrow");
  await page.keyboard.type("iquit\n");
  await expect(page.locator(".terminal-screen footer")).toContainText("status 3");
});

test("the workload gets no clipboard, link, title or markup", async ({ box, ui, page, context }) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  const script = String.raw`read -r go; stty -echo
    printf '\033]52;c;ZXZpbA==\007\033]52;c;?\007\033]0;evil\007'
    printf '\033]8;;http://evil.example.test/\007click me\033]8;;\007 <img src=x onerror=alert(1)>\n'
    read -r line; echo "read [$line]"; read -r line`;
  await box.cordon("run", "--detach", "--name", "work", "--", "sh", "-c", script);
  await ui.open("work/terminal");
  await page.evaluate(() => navigator.clipboard.writeText("mine"));
  await expect(page.getByText("attached")).toBeVisible();
  await page.keyboard.type("i\n");
  const screen = page.locator(".xterm-rows");
  await expect(screen).toContainText("click me <img src=x onerror=alert(1)>");

  const link = await screen.getByText("click me").boundingBox();
  await page.mouse.move((link?.x ?? 0) + 10, (link?.y ?? 0) + 5, { steps: 3 });
  await page.mouse.down();
  await page.mouse.up();
  await page.keyboard.type("end\n");
  await expect(screen).toContainText("read [end]");
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe("mine");
  expect(context.pages()).toHaveLength(1);
  await expect(page).toHaveTitle("Cordon");
});

test("the page withstands sequences that the server's own emulator might let through", async ({
  box,
  ui,
  page,
}) => {
  const counted = ["L", "M", "S", "T", "I", "Z", "b"].map((final) => `x\x1b[2000000000${final}`).join("");
  const output = `${counted}\x1b[2J\x1b[H\x1b]8;;http://evil.example.test/\x07link\x1b]8;;\x07 \x1b[4mcontrol\x1b[m`;
  const events = [
    { type: "open", id: "0" },
    { type: "output", data: Buffer.from(output).toString("base64") },
    { type: "end", exit_code: 0, message: null },
  ];
  const body = events.map((event) => `${JSON.stringify(event)}\n`).join("");
  await page.route("**/work/terminal", (route) => route.fulfill({ body }));
  await box.create("work");
  await ui.open("work/terminal");
  // xterm.js underlines a link.
  await expect(page.locator(".xterm-rows [class*=xterm-underline]")).toHaveText(["control"]);
});
