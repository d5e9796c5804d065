// tests/e2e/test_page.py and bench/page.py run Playwright, and give it a throwaway world.
import { defineConfig } from "@playwright/test";
import { world } from "./tests/box";

export default defineConfig({
  workers: 1,
  forbidOnly: true,
  reporter: "list",
  // Generous, because the machine is busy with other tests. Nothing here is timed.
  timeout: 300_000,
  expect: { timeout: 30_000 },
  use: {
    actionTimeout: 30_000,
    viewport: { width: 1280, height: 800 },
    screenshot: "only-on-failure",
    launchOptions: { executablePath: world.chromium, args: ["--disable-gpu", "--disable-quic"] },
  },
});
