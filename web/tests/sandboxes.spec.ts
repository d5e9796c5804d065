// The overview, the connection's states, the timeline, two attempts and the policy.
import { once } from "node:events";
import { hook, world } from "./box";
import { expect, test, Ui } from "./fixtures";

test("the overview is live, with those that need the user first", async ({ box, ui, page }) => {
  await box.initGit();
  await ui.open();
  await expect(page.getByText("No sandboxes yet")).toBeVisible();
  expect(page.url()).not.toContain("token");

  await box.create("asking", "--profile", "agent");
  await box.run("done", "seq 3 >new.txt");
  await box.create("serving", "--publish", "auto:8000");
  await box.keep("asking", `${hook("prompt", { prompt: "<b>Fix</b> \u202Ethe cart" })}; ${hook("wait")}`);
  await expect(page.locator(".group h2")).toHaveText([/Waiting for you/, /Ready to review/, /Running/]);
  await expect(page.locator(".row-link")).toHaveText(["asking", "done", "serving"]);
  await expect(page).toHaveTitle("(1) Cordon");

  const row = (name: string) => page.getByRole("listitem", { name });
  await expect(row("asking")).toContainText("<b>Fix</b> ‹U+202E›the cart");
  await expect(row("asking")).toContainText("main");
  await expect(row("done")).toContainText("1 change+3");
  await expect(row("asking")).toContainText(/\d+%[\d.]+ [KM]iB/);
  const port = row("serving").getByRole("link", { name: ":8000" });
  await expect(port).toHaveAttribute("href", (await box.cordon("publish", "serving", "auto:8000")).trim());
  await expect(port).toHaveAttribute("rel", "noopener noreferrer");

  await page.getByLabel("Filter sandboxes").fill("cart");
  await expect(page.locator(".row-link")).toHaveText(["asking"]);
  await page.getByLabel("Filter sandboxes").fill("");
  const [tab] = await Promise.all([
    page.waitForEvent("popup"),
    row("done")
      .getByRole("link")
      .click({ modifiers: ["Control"] }),
  ]);
  await expect(tab.getByText("1 file")).toBeVisible();
  await tab.close();

  await ui.go("done");
  await expect(ui.file("new.txt")).toBeVisible();
  await box.cordon("rm", "--force", "done");
  await expect(page.getByText("There is no such sandbox")).toBeVisible();
});

test("loading, failed, disconnected and unauthorized pages say so", async ({ box, ui, page }) => {
  await box.run("work", "echo new >new.txt");
  await page.goto(ui.url.origin);
  await expect(page.getByText("This tab has no access")).toBeVisible();
  await ui.shoot("unauthorized");

  await page.goto("about:blank");
  await ui.open();
  const held = new Promise<() => Promise<void>>((resolve) => {
    void page.route("**/changes", (route) => resolve(() => route.abort()));
  });
  await ui.go("work");
  await expect(page.getByRole("progressbar", { name: "Loading" })).toBeVisible();
  await ui.shoot("loading");
  const fail = await held;
  // Until the click, as a live update would load the changes by itself.
  await page.evaluate(() => {
    addEventListener("click", () => (window.name = "clicked"), true);
  });
  await page.route("**/changes", async (route) => {
    await ((await page.evaluate(() => window.name)) ? route.continue() : route.abort());
  });
  await fail();
  await expect(page.getByText("Could not load the changes")).toBeVisible();
  await ui.shoot("failed");
  await ui.click("Try again");
  await expect(ui.button("Apply all")).toBeEnabled();
  await page.unrouteAll({ behavior: "wait" });

  ui.server.kill();
  await once(ui.server, "exit");
  await expect(page.getByText("Disconnected.")).toBeVisible();
  await expect(ui.button("Apply all")).toBeDisabled();
  const next = await Ui.start(box, page, ui.url.port);
  await expect(page.getByText("This tab has no access")).toBeVisible();
  await page.goto(next.url.href);
  await expect(page.getByRole("link", { name: "work" })).toBeVisible();
});

test("a turn shows its diff and commands, and can be rolled back or forked", async ({ box, ui, page }) => {
  await box.host("echo precious >data.txt");
  await box.create("work", "--profile", "agent");
  await ui.open("work/turns");
  await expect(page.getByText("No turns yet")).toBeVisible();
  await box.turn("work", "Add notes", "echo one >notes.txt");
  await expect(ui.file("notes.txt")).toContainText("one");
  await box.turn("work", "<i>Tidy</i>\u001b[2J up", "rm data.txt # <script>");
  await box.turn("work", "More notes", "echo two >>notes.txt");
  const timeline = page.getByRole("list", { name: "Turns" }).getByRole("link");
  await expect(timeline).toHaveText([/More notes/, /<i>Tidy<\/i>‹\\e›\[2J up/, /Add notes/]);
  await expect(page.getByRole("article", { name: "Turn 1" })).toBeVisible();

  await page.keyboard.press("[");
  await expect(page.getByRole("region", { name: "Commands" })).toContainText("rm data.txt # <script>");
  await expect(ui.file("data.txt")).toContainText("precious");
  await expect(ui.file("notes.txt")).toBeHidden();

  await ui.click("Fork");
  await ui.confirm("Fork");
  expect(await box.run("work-2", "cat data.txt notes.txt")).toBe("precious\none\n");

  await ui.click("Roll back");
  await expect(ui.dialog).toContainText("turns 2 to 3");
  await ui.confirm("Roll back");
  expect(await box.exec("work", "cat data.txt notes.txt")).toBe("precious\none\n");
  await ui.click("Undo rollback");
  await ui.confirm("Undo the rollback");
  expect(await box.exec("work", "cat *")).toBe("one\ntwo\n");
});

test("two attempts are shown side by side", async ({ box, ui, page }) => {
  await box.run("first", "echo left >answer.txt; echo same >same.txt");
  await ui.open("first/compare");
  await expect(page.getByText("No other attempt")).toBeVisible();
  await box.run("second", "echo right >answer.txt; echo same >same.txt");
  await expect(page.getByLabel("Compare with")).toHaveValue("second");
  await expect(ui.file("answer.txt").locator(".line code")).toHaveText(["right", "left"]);
  await expect(page.locator(".file")).toHaveCount(1);
  await expect(ui.button("Apply")).toHaveCount(0);
});

test("the policy is in plain words, and verify runs", async ({ box, ui, page }) => {
  await box.create("work", "--allow", "api.test", "--allow-nesting", "--memory", "1G");
  await ui.open("work/policy");
  await expect(page.getByRole("region", { name: "Summary" })).toContainText(
    /reach api\.test.*limits are: memory 1/,
  );
  await ui.click("Verify");
  const verification = page.getByRole("region", { name: "Verification" });
  await expect(verification).toContainText("Every promised protection held", { timeout: 200_000 });
  await expect(verification.getByText("--allow-nesting permits it").first()).toBeVisible();
  await page.locator("summary").getByText("Sandbox").click();
  await ui.shoot("verify");
  await verification.getByText(/^\d+ held$/).click();
  await expect(verification.getByText("files.hidden", { exact: true })).toBeVisible();
});

test("a served sandbox shows its key and its metadata, and is found by them", async ({ box, ui, page }) => {
  const serve = [world.program, "serve", "--keys", `${box.home}/keys/keys.toml`];
  const key = (await box.call([...serve, "--add-key", "ada"])).trim();
  const [greeting] = (await once(box.start([...serve, "--listen", "127.0.0.1:0"]).stdout, "data")) as [
    Buffer,
  ];
  const url = /E2B_API_URL=(\S+)/.exec(greeting.toString())?.[1] ?? "";
  await box.create("other");
  await ui.open();
  const body = JSON.stringify({ metadata: { task: "<b>t-17</b>" } });
  const reply = await fetch(`${url}/sandboxes`, { method: "POST", headers: { "X-API-KEY": key }, body });
  expect(reply.status).toBe(201);

  const rows = page.locator("li.sandbox-row");
  await expect(rows).toHaveCount(2);
  await expect(rows.getByTitle("Owner")).toHaveText("ada");
  await page.getByLabel("Filter sandboxes").fill("t-17");
  await expect(rows).toHaveText([/task=<b>t-17<\/b>/]);
});
