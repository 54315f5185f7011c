// Takes the board through a morning's review. The night is the one in tests/e2e/morning.rs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import process from "node:process";

import { chromium } from "playwright-core";

const [link, screenshots] = process.argv.slice(2);
const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 1240, height: 900 } });
page.setDefaultTimeout(60_000);
/** @type {string[]} */
const complaints = [];
page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
page.on("pageerror", (error) => complaints.push(error.message));

/** @param {string} name */
const press = (name) => page.getByRole("button", { name }).click();
/** @param {string} selector @param {string} text */
const see = (selector, text) => page.locator(selector).getByText(text).first().waitFor();

/** Checks that the page fits a phone, and takes its pictures. @param {string} name */
async function look(name) {
  for (const [variant, colorScheme, width] of /** @type {const} */ ([["phone", "light", 375], ["dark", "dark", 1240], ["light", "light", 1240]])) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width, `${name} on ${variant}`);
    if (screenshots) await page.screenshot({ path: `${screenshots}/${name}-${variant}.png`, fullPage: variant !== "light" });
  }
}

await page.goto(link);
await see("#inbox", "May the mobile app break?");

await page.locator("#review").getByRole("link", { name: "Fix the flaky date test" }).click();
await see("#receipt", "It now reads it once.");
assert.equal(await page.locator("#diff .added").textContent(), "+three\n");
await look("run");
// By keyboard alone.
while ((await page.evaluate("document.activeElement.textContent")) !== "Approve") await page.keyboard.press("Tab");
await page.keyboard.press("Enter");

// That lets the task behind it start, and the page follows by itself.
await see("#output", "cargo test orders");
await page.reload();
await look("board");
writeFileSync(`${process.env.HOME}/go`, "");
await see("#output", "later <b>output</b>");

await press("Pause");
await press("Resume");
await press("Pause");
await press("Cancel run");
await see("#review", "cancelled");
await press("Release Write the changelog");
await see("#ready", "Write the changelog");
const card = page.locator("#review li", { hasText: "Drop the legacy endpoint" });
await card.locator("summary").click();
await card.getByLabel("What should the next session do?").fill("No, keep it <b>working</b>.");
await press("Send back Drop the legacy endpoint");
await see("#ready", "Drop the legacy endpoint");

const hostile = `<img src=x onerror="document.title='owned'">${"w".repeat(300)}`;
execFileSync("agent-worker", ["task", "add", hostile, "--workplace", "api"]);
await see("#unreleased", hostile);
await look("hostile");
assert.deepEqual(complaints, []);
await browser.close();
