// Applying, discarding, syncing and undoing.
import { expect, test } from "./fixtures";

test("files and hunks are applied, discarded and undone", async ({ box, ui }) => {
  await box.host("seq 60 >long.txt; echo old >gone.txt");
  await box.run(
    "work",
    "sed -i '2s/.*/first/; 30s/.*/second/; 58s/.*/third/' long.txt; rm gone.txt; mkdir a; echo new >a/new.txt",
  );
  await ui.open("work");

  await ui.click("Apply", ui.file("a/new.txt"));
  await expect(ui.file("a/new.txt")).toBeHidden();
  expect([box.read("a/new.txt"), box.read("gone.txt")]).toEqual(["new\n", "old\n"]);

  await ui.click("Discard", ui.file("gone.txt"));
  await expect(ui.dialog).toContainText("Undo does not bring them back");
  await ui.confirm("Discard 1 file");
  await expect(ui.file("gone.txt")).toBeHidden();

  const hunks = ui.file("long.txt").locator(".hunk");
  await expect(hunks).toHaveCount(3);
  await ui.click("Apply hunk", hunks.nth(1));
  await expect(hunks).toHaveCount(2);
  expect(box.read("long.txt")?.match(/[a-z]+/g)).toEqual(["second"]);
  await ui.click("Discard hunk", hunks.first());
  await ui.confirm("Discard 1 hunk");
  await expect(ui.file("long.txt")).not.toContainText("first");
  await expect(ui.page.getByText("updated")).toHaveCount(0);

  await ui.click("Apply all");
  await ui.confirm("Apply 1 file");
  await expect(ui.page.getByText("Nothing to review")).toBeVisible();
  expect(box.read("long.txt")?.match(/[a-z]+/g)).toEqual(["second", "third"]);

  await ui.click("Undo");
  await expect(ui.dialog).toContainText("long.txt");
  await ui.shoot("undo");
  await ui.confirm("Undo the apply");
  expect(box.read("long.txt")?.match(/[a-z]+/g)).toEqual(["second"]);
});

test("risky files and conflicts show their reason, and wait for a decision", async ({ box, ui, page }) => {
  await box.host("echo base >both.txt");
  await box.run(
    "work",
    "echo theirs >both.txt; mkdir .vscode; echo {} >.vscode/tasks.json; echo safe >safe.txt",
  );
  await box.host("echo mine >both.txt");
  await ui.open("work");
  await expect(ui.file(".vscode/tasks.json")).toContainText(/Risky \w+/);
  await expect(ui.file("both.txt")).toContainText(/Conflict \w+/);

  await ui.click("1 risky");
  await expect(page.locator(".file")).toHaveCount(await page.locator(".file-note.warning").count());
  await page.getByRole("button", { name: /^\d+ risky$/ }).click();

  await ui.click("Apply all");
  await ui.confirm("Apply 1 file");
  expect(["safe.txt", ".vscode/tasks.json", "both.txt"].map((path) => box.read(path))).toEqual([
    "safe\n",
    null,
    "mine\n",
  ]);

  await ui.click("Apply", ui.file(".vscode/tasks.json"));
  await expect(ui.button("Apply", ui.dialog)).toBeDisabled();
  await ui.dialog.getByRole("checkbox").check();
  await ui.confirm("Apply 1 file");
  expect(box.read(".vscode/tasks.json")).toBe("{}\n");

  await expect(ui.file(".vscode/tasks.json")).toBeHidden();
  await ui.click("Resolve", ui.file("both.txt"));
  await ui.dialog.getByLabel("Write conflict markers").check();
  await ui.shoot("conflict");
  await ui.confirm("Apply 1 file");
  expect(box.read("both.txt")).toMatch(/<<<<<<<.*mine.*theirs.*>>>>>>>/s);
});

test("the work goes to a branch, and a sync brings the user's", async ({ box, ui, page }) => {
  await box.host("echo one >a.txt");
  await box.initGit();
  await box.cordon(
    "run",
    "--name",
    "work",
    "--mode",
    "copy",
    "sh",
    "-ec",
    "echo two >a.txt; git commit -qam second; mkdir d; echo b >d/b.txt",
  );
  await box.host("echo mine >mine.txt");
  await ui.open("work");
  await expect(page.locator(".remarks")).toContainText("1 commit");
  await ui.shoot("commits");

  await ui.click("Sync");
  await ui.confirm("Sync");
  expect(await box.cordon("run", "--name", "work", "--mode", "copy", "cat", "mine.txt")).toBe("mine\n");

  await page.reload();
  await ui.click("To a branch");
  await ui.dialog.getByLabel("Branch").fill("bad..name");
  await page.keyboard.press("Enter");
  await expect(ui.dialog.getByRole("alert")).toContainText("bad..name");
  await ui.dialog.getByLabel("Branch").fill("attempt");
  await ui.confirm("Create the branch");
  expect(await box.host("git show attempt:a.txt attempt:d/b.txt; cat a.txt")).toBe("two\nb\none\n");
});

test("a review needs only the keyboard", async ({ box, ui, page }) => {
  await box.host("seq 40 >b.txt");
  await box.run("work", "echo a >a.txt; sed -i '1s/.*/first/; 40s/.*/last/' b.txt; echo c >c.txt");
  await ui.open();
  const press = async (...keys: string[]) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await expect(page.getByRole("link", { name: "work" })).toBeVisible();
  await press("j", "Enter");
  await expect(ui.file("b.txt")).toContainText("last");

  await press("?");
  await expect(ui.dialog).toContainText("Apply the file or hunk");
  await press("Escape");
  await expect(ui.dialog).toBeHidden();
  await press("n", "n", "a");
  await expect(ui.dialog).toContainText("lines 37–40");
  await press("Enter");
  await expect(ui.file("b.txt")).not.toContainText("last");
  expect(box.read("b.txt")?.match(/[a-z]+/g)).toEqual(["last"]);

  // A discard starts on Cancel, so Enter alone deletes nothing.
  await press("j", "x");
  await expect(ui.dialog).toContainText("c.txt");
  await press("Enter");
  await expect(ui.dialog).toBeHidden();
  expect(await box.changes("work")).toHaveLength(3);
  await press("x");
  await expect(ui.dialog).toBeVisible();
  await press("Tab", "Enter");
  await expect(ui.file("c.txt")).toBeHidden();

  await press("/", "a", ".", "Enter", "A");
  await expect(ui.dialog).not.toContainText("b.txt");
  await press("Enter");
  await expect(ui.dialog).toBeHidden();
  expect([box.read("a.txt"), await box.changes("work")]).toEqual(["a\n", ["M\tb.txt"]]);
});

test("a live update never changes what a click applies", async ({ box, ui, page }) => {
  await box.create("work");
  await ui.open("work");
  await expect(page.getByText("Nothing to review")).toBeVisible();
  await box.exec("work", "echo harmless >b.txt");
  await expect(ui.file("b.txt")).toContainText("harmless");

  await test.step("the pointer holds updates back, and the server refuses the old version", async () => {
    await ui.click("Mark as seen");
    await ui.button("Apply", ui.file("b.txt")).hover();
    await box.exec("work", "echo swapped >b.txt; echo above >a.txt");
    await expect(page.getByText("Updates wait")).toBeVisible();
    await expect(ui.file("a.txt")).toBeHidden();
    await expect(ui.file("b.txt")).toContainText("harmless");
    await ui.click("Apply", ui.file("b.txt"));
    await expect(ui.results.locator(".failure")).toContainText("b.txt");
    await expect(ui.file("b.txt")).toContainText("swapped");
    await expect(ui.file("b.txt")).toContainText("updated");
    await ui.shoot("updated");
  });

  await test.step("a dialog keeps the version that it was opened with", async () => {
    await ui.click("Apply all");
    await expect(ui.dialog).toContainText("2 files changed while you were reviewing");
    await box.exec("work", "echo again >b.txt");
    await expect(ui.file("b.txt")).toContainText("again");
    await ui.button("Apply 2 files", ui.dialog).click();
    await ui.confirm("Look again");
    await page.mouse.move(0, 0);
  });

  await test.step("a click that lands just after an update does nothing", async () => {
    await page.evaluate(() => {
      const observer = new MutationObserver(() => {
        const button = document.querySelector('[aria-label="0.txt"] .actions button:last-child');
        if (!button) return;
        observer.disconnect();
        setTimeout(() => button.dispatchEvent(new MouseEvent("click", { detail: 1 })));
      });
      observer.observe(document.body, { childList: true, subtree: true });
    });
    await box.exec("work", "echo sudden >0.txt");
    await expect(ui.results).toContainText("changed just before your click");
    await expect(ui.dialog).toBeHidden();
  });
  expect(await box.host("ls")).toBe("");

  await ui.click("Apply all");
  await expect(ui.dialog).toContainText("This writes to ~/shop.");
  await ui.confirm("Apply 3 files");
  expect(box.read("b.txt")).toBe("again\n");
});

test("a busy sandbox neither moves the file being read nor blocks its buttons", async ({ box, ui, page }) => {
  await box.create("work");
  await box.exec("work", "for n in $(seq 10 30); do seq 10 >f$n.txt; done");
  await ui.open("work");
  await page.getByRole("navigation", { name: "Files" }).getByText("f15.txt").click();
  await expect(ui.file("f15.txt")).toContainText("+10");
  await expect(ui.button("Apply", ui.file("f15.txt"))).toBeEnabled();
  const position = await ui.file("f15.txt").boundingBox();

  await box.keep("work", "for n in $(seq 900); do echo $n >>above.log; sleep 0.1; done");
  await expect(page.locator(".toolbar .added")).toHaveText(/\+(2[2-9]\d|[3-9]\d\d)/);
  expect(await ui.file("f15.txt").boundingBox()).toEqual(position);
  await ui.button("Apply", ui.file("f15.txt")).dispatchEvent("click", { detail: 1 });
  await expect(ui.file("f15.txt")).toBeHidden();
  expect(box.read("f15.txt")).toContain("10");
});

test("a file that needs others asks for all of them", async ({ box, ui }) => {
  await box.host("seq 9 >old; echo mine >x; ln -s x link");
  await box.run("work", "mv old new; rm x link; mkdir x link; echo n >x/n; echo m >link/m");
  await box.host("sed -i s/5/HOST/ old");
  await ui.open("work");

  await ui.click("Apply", ui.file("old"));
  await expect(ui.dialog).toContainText("cannot go without 1 other file");
  await ui.confirm("Apply 2 files");
  await expect(ui.file("old")).toBeHidden();
  expect(box.read("new")).toContain("HOST");

  await ui.click("Discard", ui.file("link"));
  await ui.confirm("Discard 2 files");
  await expect(ui.file("link")).toBeHidden();

  await ui.click("Apply", ui.file("x/n"));
  await expect(ui.dialog).toContainText("cannot go without");
  expect(box.read("x")).toBe("mine\n");
});

test("the page says what stays in git, and what a branch takes", async ({ box, ui, page }) => {
  await box.host("git init -q; printf 'caf\\351\\n' >latin; git add .; git commit -qm latin");
  await box.run(
    "work",
    "printf 'caf\\350\\n' >latin; echo x >.envrc; echo bad >bad; git add .; git commit -qm work",
  );
  await ui.open("work");
  await expect(ui.file("latin")).toContainText(/caf‹\\xE9›.*caf‹\\xE8›/s);

  await ui.click("Discard", ui.file("bad"));
  await ui.confirm("Discard 1 file");
  await expect(page.getByText("Discarded 1 file, but not from git")).toBeVisible();
  await expect(ui.file("bad")).toBeHidden();

  await page.keyboard.press("b");
  await expect(ui.dialog).toContainText("The branch takes risky files too");
  await expect(ui.dialog.getByRole("checkbox")).toHaveCount(0);
  await page.keyboard.press("Escape");

  await ui.click("Apply all");
  await expect(ui.dialog).toContainText(/the diffs do not show:\s*bad in/);
  await ui.confirm("Apply 1 file and git's changes");
  await expect(page.getByText("some of git's changes stay in the sandbox")).toBeVisible();
});
