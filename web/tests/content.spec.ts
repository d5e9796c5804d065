// What a diff shows, for ordinary, hostile and huge content.
import { quoted } from "./box";
import { expect, test } from "./fixtures";
import { picture } from "./pictures";

const MARKUP = "<img src=x onerror=alert(1)>";

test("a diff has colours, two layouts and images", async ({ box, ui, page }) => {
  await box.host("echo 'def total(): return 1' >a.py; cat >logo.png", await picture(page, "red", 20));
  const script =
    "echo 'def total(): return 2' >a.py; cat >logo.png; head -c 9 /dev/zero >blob; ln -s a.py link";
  await box.run("work", script, await picture(page, "blue", 30));
  await ui.open("work");
  await expect(ui.file("a.py").locator(".syntax-keyword")).toHaveText(["def", "return", "def", "return"]);
  await expect(ui.file("a.py").locator(".emphasis")).toHaveText(["1", "2"]);
  await expect(ui.file("a.py").locator(".line")).toHaveCount(2);
  await ui.click("Side by side (v)");
  await expect(ui.file("a.py").locator(".line")).toHaveCount(1);
  await expect(ui.file("a.py").locator(".line code")).toHaveText([
    "def total(): return 1",
    "def total(): return 2",
  ]);
  await expect(ui.file("blob")).toContainText("Binary");
  await expect(ui.file("link")).toContainText("symbolic link");
  await expect(ui.file("logo.png").locator("figcaption")).toHaveText([/Before · 20 × 20/, /After · 30 × 30/]);
});

test("a highlighter that hangs costs only one file's colours", async ({ box, ui, page }) => {
  await box.run("work", "echo 'import a' >a.py; echo 'import b' >b.py");
  await page.route(
    "**/highlighter.js",
    (route) => route.fulfill({ contentType: "text/javascript", body: "" }),
    { times: 1 },
  );
  await ui.open("work");
  await expect(ui.file("b.py").locator(".syntax-keyword")).toHaveText("import");
  await expect(ui.file("a.py").locator(".syntax-plain")).toHaveText("import a");
});

test("what git ignores is folded until it is asked for", async ({ box, ui }) => {
  await box.host("echo out >.gitignore");
  await box.initGit();
  await box.run("work", "mkdir out; echo one >out/a.js; echo two >out/b.js");
  await ui.open("work");
  await expect(ui.page.locator(".file")).toHaveText([/2 files that git ignores/]);
  await ui.click("List ignored files");
  await expect(ui.file("out/b.js")).toContainText("two");
  await ui.click("Apply", ui.file("out/b.js"));
  await expect(ui.file("out/b.js")).toBeHidden();
  expect([box.read("out/a.js"), box.read("out/b.js")]).toEqual([null, "two\n"]);
});

test("hostile names and contents stay visible text", async ({ box, ui, page }) => {
  const svg = '<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>';
  await box.run(
    "work",
    String.raw`
      echo ${quoted(`</code><script>alert(1)</script>${MARKUP}`)} >${quoted(`${MARKUP}.html`)}
      echo ${quoted(svg)} >image.svg
      printf 'if admin \342\200\256{ x\342\200\213y \033[2J\rz\n' >"$(printf 'a\342\200\256txt.sh')"
      echo x >"$(printf 'line\nbreak')"
      echo one >"$(printf 'bad\376')"; echo two >"$(printf 'bad\377')"
      echo x >__proto__; echo x >x.constructor`,
  );
  await page.setViewportSize({ width: 1280, height: 1100 });
  await ui.open("work");
  await expect(ui.file(`${MARKUP}.html`).locator("code")).toHaveText(
    `</code><script>alert(1)</script>${MARKUP}`,
  );
  await expect(ui.file("image.svg").locator("code")).toHaveText(svg);
  await expect(ui.file("a‹U+202E›txt.sh").locator("code")).toHaveText(
    "if admin ‹U+202E›{ x‹U+200B›y ‹\\e›[2J‹\\r›z",
  );
  await expect(page.getByRole("navigation", { name: "Files" })).toContainText("line‹\\n›break");
  await expect(page.locator("main img, main script")).toHaveCount(0);

  await ui.shoot("hostile");

  // Two names that read the same are still two files.
  await ui.click("Apply", ui.file("bad\uFFFD").filter({ hasText: "626164ff" }));
  await expect(ui.file("bad\uFFFD")).toHaveCount(1);
  expect(await box.host("cat bad*")).toBe("two\n");

  await ui.click("Discard all");
  await expect(ui.dialog).toContainText("a‹U+202E›txt.sh");
  expect(await page.locator("body").textContent()).not.toMatch(/[\p{Cf}\r]/u);
  await ui.confirm(/^Discard \d+ files$/);
  expect(await box.changes("work")).toEqual([]);
});

test("the page's own policy stops markup, should any ever reach it", async ({ ui, context }) => {
  const page = await context.newPage();
  const inject = () => page.evaluate("document.body.innerHTML = '<b>x</b>'");
  await inject();
  await page.goto(ui.url.href);
  await expect(inject()).rejects.toThrow("TrustedHTML");
});

test("many files, huge files and huge lines draw only what is on the screen", async ({ box, ui, page }) => {
  await box.run(
    "work",
    String.raw`
      mkdir many; for n in $(seq 1000 1600); do echo "file $n" >many/$n.txt; done
      { head -c 3000000 /dev/zero | tr '\0' x; echo END; } >one-line.js
      seq 150000 >tall.txt`,
  );
  await ui.open("work");
  await expect(ui.file("many/1000.txt")).toContainText("file 1000");
  const diff = page.getByRole("region", { name: "Diff" });
  const scrollToEnd = async (text: string) => {
    await expect(async () => {
      await diff.evaluate((element) => element.scrollTo(0, element.scrollHeight));
      await expect(diff.locator("code").last()).toContainText(text, { timeout: 500 });
    }).toPass();
    expect(await page.locator("*").count()).toBeLessThan(2500);
  };

  await page.keyboard.press("End");
  await ui.click("Show", ui.file("tall.txt"));
  await scrollToEnd("150000");

  await page.getByLabel("Filter files").fill("one-line");
  await ui.click("Show", ui.file("one-line.js"));
  await scrollToEnd("END");
  await ui.shoot("long-line");

  await page.getByLabel("Filter files").fill("many/15");
  await page.getByRole("navigation", { name: "Files" }).getByText("1520.txt").click();
  await expect(ui.file("many/1520.txt").getByText("file 1520")).toBeInViewport();
});
