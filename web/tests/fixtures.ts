// Gives each test a box and a `cordon ui` of its own, and fails it if the page misbehaves.
import type { ChildProcess } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test as base, expect, type Page } from "@playwright/test";
import { Box, world } from "./box";

export { expect };

export class Ui {
  private constructor(
    readonly page: Page,
    readonly server: ChildProcess,
    readonly url: URL,
  ) {}

  static async start(box: Box, page: Page, port = "0") {
    const server = box.start([world.program, "ui", "--no-open", "--listen", `127.0.0.1:${port}`]);
    server.stderr.resume();
    for await (const line of createInterface(server.stdout)) return new Ui(page, server, new URL(line));
    throw new Error("cordon ui printed no URL");
  }

  /** Opens the launch URL, and then goes to a place such as "NAME/turns". */
  async open(place = "") {
    await this.page.goto(this.url.href);
    await expect(this.page.getByRole("banner")).toBeVisible();
    await this.go(place);
  }

  async go(place: string) {
    await this.page.goto(`${this.url.origin}/#/${place}`);
  }

  file(path: string) {
    return this.page.getByRole("region", { name: path, exact: true });
  }

  button(name: string | RegExp, within = this.page.locator("main")) {
    return within.getByRole("button", { name, exact: true });
  }

  get dialog() {
    return this.page.getByRole("dialog");
  }

  get results() {
    return this.page.getByRole("log");
  }

  /** Clicks as a user does: the pointer rests on the button, which holds updates back, and then leaves. */
  async click(name: string | RegExp, within?: ReturnType<Page["locator"]>) {
    const button = this.button(name, within);
    const refusal = this.results.locator(".toast", { hasText: "just before your click" }).getByRole("button");
    // On a slow machine, a late update can land between Playwright's checks and its click.
    do {
      if (await refusal.isVisible()) await refusal.click();
      await button.hover();
      await button.click();
    } while (await refusal.isVisible());
    await this.page.mouse.move(0, 0);
  }

  /** Saves a picture of the page, if CORDON_TEST_SHOTS names a directory for them. */
  async shoot(name: string) {
    const directory = process.env.CORDON_TEST_SHOTS;
    if (!directory) return;
    await this.page.waitForTimeout(700);
    await this.page.screenshot({ path: join(directory, `${name}.png`) });
  }

  /** Presses the dialog's button, and waits until its action has succeeded. */
  async confirm(name: string | RegExp) {
    await this.button(name, this.dialog).click();
    await expect(this.dialog).toBeHidden();
  }
}

export const test = base.extend<{ box: Box; ui: Ui }>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  box: async ({}, provide) => {
    const box = new Box();
    await box.setUp();
    await provide(box);
    await box.tearDown();
  },
  ui: async ({ box, page }, provide) => {
    const ui = await Ui.start(box, page);
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
    page.on("dialog", (dialog) => {
      faults.push(`a script opened a dialog: ${dialog.message()}`);
      void dialog.dismiss();
    });
    page.on("console", (message) => {
      if (message.type() === "error" && !message.text().startsWith("Failed to load"))
        faults.push(message.text());
    });
    page.on("request", (request) => {
      if (new URL(request.url()).origin !== ui.url.origin) faults.push(`the page asked for ${request.url()}`);
    });
    await provide(ui);
    expect(faults).toEqual([]);
  },
});
