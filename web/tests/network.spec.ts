// Requests and denials, against the simulated internet of tests/e2e/internet.py.
import { expect, test } from "./fixtures";

const fetching = (host: string) => `curl -sf http://${host}/ || echo refused`;

test("requests are announced, approved and denied", async ({ box, ui, page, context }) => {
  await context.grantPermissions(["notifications"]);
  await page.addInitScript(() => {
    window.Notification = class extends Notification {
      constructor(title: string, options?: NotificationOptions) {
        super(title, options);
        sessionStorage.setItem("notified", `${this.title}: ${this.body}`);
      }
    };
  });
  await box.create("work", "--ask");
  await ui.open();
  const request = (host: string) =>
    page.getByRole("list", { name: "Waiting requests" }).getByRole("listitem").filter({ hasText: host });

  const first = box.exec("work", fetching("api.test"));
  await expect(request("api.test:80")).toBeVisible();
  expect(await page.evaluate(() => sessionStorage.getItem("notified"))).toBe(
    "work is waiting for you: api.test:80",
  );
  await ui.click("Approve", request("api.test"));
  expect(await first).toBe("hello\n");

  await ui.go("work/network");
  const second = box.exec("work", fetching("other.test"));
  await expect(request("other.test")).toBeVisible();
  await expect(request("api.test")).toBeHidden();
  await page.keyboard.press("r");
  await page.keyboard.press("Enter");
  expect(await second).toBe("refused\n");

  const third = box.exec("work", fetching("git.test"));
  await ui.click("Always", request("git.test"));
  expect([await third, await box.exec("work", fetching("git.test"))]).toEqual(["hello\n", "hello\n"]);
  await expect(page).toHaveTitle("Cordon");
});

test("another request never takes the place of the one under the pointer", async ({ box, ui, page }) => {
  await box.create("work", "--ask");
  await ui.open();
  const first = box.exec("work", fetching("api.test"));
  await ui.button("Approve").hover();
  await box.cordon("deny");
  await first;
  const second = box.exec("work", fetching("other.test"));
  await expect.poll(() => box.cordon("approve", "--json")).toContain("other.test");
  await expect(page.getByText("Updates wait")).toBeVisible();
  await expect(page.locator(".requests li")).toHaveText([/api\.test/]);

  await ui.click("Approve");
  await expect(ui.results.locator(".failure")).toBeVisible();
  await expect(page.locator(".requests li")).toHaveText([/other\.test/]);
  await ui.click("Deny");
  expect(await second).toBe("refused\n");
});

test("a denial can be allowed, from its turn or from the log", async ({ box, ui, page }) => {
  await box.create("work", "--profile", "agent", "--allow", "git.test");
  await ui.open("work/network");
  await expect(page.getByText("No connections yet")).toBeVisible();
  await box.turn("work", "Fetch", ...["api.test", "other.test", "git.test"].map(fetching));
  await expect(page.getByRole("region", { name: "Allowed", exact: true })).toContainText("git.test");

  const denial = (host: string) => page.locator(".decisions li.failure").filter({ hasText: host }).first();
  await ui.click("Allow", denial("api.test"));
  await expect(ui.dialog).toContainText("api.test");
  await ui.confirm("Allow");
  await expect(denial("api.test")).toContainText("allowed since");
  expect(await box.exec("work", `${fetching("api.test")}; ${fetching("other.test")}`)).toBe(
    "hello\nrefused\n",
  );

  await ui.go("work/turns/1");
  await expect(page.getByRole("list", { name: "Turns" })).toContainText("2 denied");
  await ui.click("Allow", denial("other.test"));
  await ui.confirm("Allow");
  expect(await box.exec("work", fetching("other.test"))).toBe("hello\n");
});
