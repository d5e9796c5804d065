// Every screen in light, in dark and in a narrow window. CORDON_TEST_SHOTS names a directory for pictures of them.
import { join } from "node:path";
import { expect, test } from "./fixtures";
import { setScene } from "./scene";

const LOOKS = [
  { name: "dark", colorScheme: "dark", width: 1280 },
  { name: "narrow", colorScheme: "light", width: 400 },
  { name: "light", colorScheme: "light", width: 1280 },
] as const;

test("every screen fits its window, in both themes", async ({ box, ui, page }) => {
  const look = async (screen: string, text: string) => {
    await expect(page.getByText(text).filter({ visible: true }).first()).toBeVisible();
    for (const { name, colorScheme, width } of LOOKS) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 800 });
      await expect(page.locator("html")).toHaveAttribute("data-theme", colorScheme);
      const cutOff = () =>
        [...document.querySelectorAll(".button, .tabs a, dialog, .card, .file")]
          .filter((element) => element.checkVisibility() && !element.closest(".toolbar-summary"))
          .filter(
            (element) =>
              element.getBoundingClientRect().left < 0 || element.getBoundingClientRect().right > innerWidth,
          )
          .map((element) => element.textContent);
      await expect.poll(() => page.evaluate(cutOff), `${screen}, ${name}`).toEqual([]);
      const directory = process.env.CORDON_TEST_SHOTS;
      if (!directory) continue;
      await page.waitForTimeout(700);
      await page.screenshot({ path: join(directory, `${screen}-${name}.png`) });
    }
  };
  const lookAtDialog = async (screen: string, key: string, text: string) => {
    await page.keyboard.press(key);
    await look(screen, text);
    await page.keyboard.press("Escape");
    await expect(ui.dialog).toBeHidden();
  };

  await ui.open();
  await look("overview-empty", "No sandboxes yet");
  await setScene(box, page);
  await look("overview", "payments.test");

  await ui.go("coupons");
  await look("changes", "npm test");
  await lookAtDialog("apply", "A", "Apply to your files");
  await lookAtDialog("discard", "X", "Undo does not");
  await lookAtDialog("branch", "b", "Create the branch");
  await lookAtDialog("sync", "s", "If there are conflicts");
  await lookAtDialog("help", "?", "Next, previous hunk");
  await page.getByRole("navigation", { name: "Files" }).getByText("cart.ts").click();
  await page.keyboard.press("v");
  await look("changes-split", "loadCart");
  await page.keyboard.press("v");

  await ui.go("coupons/turns/2");
  await look("turns", "loadCart");
  await lookAtDialog("rollback", "R", "you can undo this");
  for (const [screen, place, text] of [
    ["changes-empty", "upgrade", "Nothing to review"],
    ["network", "coupons/network", "telemetry.test"],
    ["terminal", "emails/terminal", "42 passed"],
    ["terminal-none", "coupons/terminal", "No terminal"],
    ["compare", "coupons/compare/coupons-2", "npm test"],
    ["policy", "coupons/policy", "What it may do"],
  ] as const) {
    await ui.go(place);
    await look(screen, text);
  }

  await page.keyboard.press("t");
  await page.reload();
  await expect(page.locator("html")).toHaveAttribute("data-theme", "dark");
  await page.keyboard.press("t");
  await ui.go("");
  await expect(page.getByText("Ready to review")).toBeVisible();
  ui.server.kill();
  await look("disconnected", "Disconnected.");
});
