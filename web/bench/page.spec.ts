// Times the page from inside the browser, for bench/page.py, which reads the lines that start with "figure".
import type { Page } from "@playwright/test";
import { expect, test, type Ui } from "../tests/fixtures";

const ROUNDS = 7;

const quantile = (samples: number[], share: number) =>
  samples.toSorted((a, b) => a - b)[Math.floor((samples.length - 1) * share)] ?? NaN;

function figure(name: string, value: number) {
  console.log(`figure ${name} ${value}`);
}

/** Gives each page `paintOf`, which resolves with the time after the first frame that has a match. */
const observe = (page: Page) =>
  page.addInitScript(() => {
    const paintOf = (selector: string, text: string) =>
      new Promise((resolve) => {
        const check = () => {
          const isThere = [...document.querySelectorAll(selector)].some((each) =>
            each.textContent.includes(text),
          );
          if (isThere) setTimeout(() => resolve(performance.timeOrigin + performance.now()));
          else requestAnimationFrame(check);
        };
        requestAnimationFrame(check);
      });
    const [selector, text] = (sessionStorage.getItem("awaited") ?? "body|").split("|");
    Object.assign(window, { paintOf, painted: paintOf(selector ?? "", text ?? "") });
  });

/** The median time from the start of a navigation, with nothing cached, to that paint. */
async function timeToOpen(ui: Ui, place: string, awaited: string) {
  await observe(ui.page);
  await ui.open(place);
  await ui.page.evaluate((awaited) => sessionStorage.setItem("awaited", awaited), awaited);
  const samples = [];
  for (let round = 0; round < ROUNDS; round++) {
    await ui.page.waitForTimeout(1000);
    await ui.page.reload({ waitUntil: "commit" });
    samples.push(await ui.page.evaluate<number>("painted.then((time) => time - performance.timeOrigin)"));
  }
  return quantile(samples, 0.5);
}

test("the overview", async ({ box, ui }) => {
  await box.host("seq 100 | xargs touch");
  await box.initGit();
  await box.host(`
    for n in $(seq 180); do "$CORDON" run --quiet --name stopped-$n sh -c 'seq 20 >new.txt'; done
    for n in $(seq 20); do "$CORDON" create --quiet --name running-$n; done`);
  figure("overview", await timeToOpen(ui, "", ".row-link|stopped-180"));
  await expect(ui.page.locator(".row-link")).toHaveCount(200);
});

test("a large diff", async ({ box, ui, page }) => {
  await box.host(`
    for line in $(seq 40); do echo "export const value$line = compute($line, 'text');"; done >~/source
    for d in $(seq 100 149); do mkdir $d; (cd $d; tee $(seq -f %g.ts 100 199) <~/source >/dev/null); done`);
  await box.run("work", "sed -i '5s/compute/derive/; 30s/text/other/' */*.ts");
  figure("diff", await timeToOpen(ui, "work", ".line|derive"));
  await expect(page.getByText("5,000 files")).toBeVisible();
  await expect(page.locator(".toolbar .added")).toHaveText("+10,000");

  // 3,600 pixels a second, into files that have not been fetched yet.
  const frames = await page.getByRole("region", { name: "Diff" }).evaluate(async (element) => {
    const times: number[] = [];
    for (let frame = 0; frame <= 300; frame++) {
      times.push(await new Promise<number>(requestAnimationFrame));
      element.scrollTop += 60;
    }
    return times.slice(1).map((time, index) => time - (times[index] ?? 0));
  });
  figure("frame", quantile(frames, 0.95));
});

test("a change inside", async ({ box, ui, page }) => {
  await box.host("seq 1000 | xargs touch");
  await box.initGit();
  await box.create("work");
  await observe(page);
  await ui.open("work");
  await expect(page.getByText("Nothing to review")).toBeVisible();
  const samples = [];
  for (let round = 0; round < 2 * ROUNDS; round++) {
    await page.waitForTimeout(1000);
    const painted = page.evaluate<number>(`paintOf(".line", "round ${round}.")`);
    const written = Number(await box.exec("work", `date +%s%3N; echo round ${round}. >new.txt`));
    samples.push((await painted) - written);
  }
  figure("change", quantile(samples, 0.5));
});
