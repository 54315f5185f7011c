// What the board's tests share. Each is given the board's link, and is run by tests/e2e/board.rs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import process from "node:process";

import axe from "axe-core";
import { chromium, firefox } from "playwright-core";

export const [link, boardsPid, ...given] = process.argv.slice(2);
export const origin = link.slice(0, link.indexOf("/login"));
export const DESK = { width: 1280, height: 900 };
export const PHONE = { width: 390, height: 844 };

/** Lines of shell, in the test's home. */
export const sh = (/** @type {string} */ lines) => execFileSync("bash", ["-ec", lines], { encoding: "utf8", cwd: process.env.HOME }).trim();

export const CHROMIUM = { executablePath: sh("command -v chromium"), args: ["--disable-gpu", "--disable-quic"] };
// Playwright is held at 1.64, since 1.66 sends a command that Debian's Firefox lacks.
const isFirefox = process.env.TEST_BROWSER === "firefox";
export const browser = await (isFirefox ? firefox.launch({ channel: "moz-firefox", executablePath: sh("command -v firefox-esr") }) : chromium.launch(CHROMIUM));
export const page = await browser.newPage({ viewport: DESK, hasTouch: !isFirefox });
page.setDefaultTimeout(45_000);
process.on("uncaughtException", async (error) => {
  const text = await page.locator("body").innerText().catch(() => "");
  process.stderr.write(`${error.stack}\n\n${page.url()} says:\n${text.slice(0, 3000)}\n`, () => process.exit(1));
});

/** @type {string[]} */
export const complaints = [];
page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
page.on("pageerror", (error) => complaints.push(error.message));
page.on("request", (request) => request.url().startsWith(origin) || complaints.push(`it asked for ${request.url()}`));

export const button = (/** @type {string | RegExp} */ name) => page.getByRole("button", { name, exact: true });
export const press = (/** @type {string | RegExp} */ name) => button(name).click();
export const see = (/** @type {string} */ selector, /** @type {string} */ text) => page.locator(selector).getByText(text).first().waitFor();

/** Waits until the page with this heading has come, and its script has started. */
export async function arriveAt(/** @type {string} */ heading) {
  await see(".scripted h1", heading);
}

export async function open(/** @type {string} */ title) {
  await page.getByRole("link", { name: title }).first().click();
  await arriveAt(title);
}

/** The cell with the number of the diff's row that has `text`. */
export const numberOf = (/** @type {string} */ text) => page.locator(".rows tr:not(.aside, .hunk)", { hasText: text }).first().locator("td").nth(1);

/** Checks the page at both widths and in both themes, and in large text. With `TEST_SCREENSHOTS`, it leaves pictures there. */
export async function look(/** @type {string} */ name) {
  await page.evaluate(axe.source);
  await page.setViewportSize(PHONE);
  await page.evaluate("document.documentElement.style.fontSize = '200%'");
  const tooWide = "[...document.querySelectorAll('body *')].filter((one) => one.getBoundingClientRect().right > 391).at(-1)?.outerHTML.slice(0, 200)";
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), PHONE.width, `${name} in large text: ${await page.evaluate(tooWide)}`);
  await page.evaluate("document.documentElement.style.fontSize = ''");
  for (const size of [PHONE, DESK]) {
    for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
      const variant = `${name}-${size.width}-${colorScheme}`;
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize(size);
      const folder = process.env.TEST_SCREENSHOTS;
      const isWhole = (await page.locator(":popover-open").count()) === 0;
      if (folder) await page.screenshot({ path: `${folder}/${variant}.png`, fullPage: isWhole });
      assert.equal(await page.evaluate("document.documentElement.scrollWidth"), size.width, variant);
      const { violations } = /** @type {axe.AxeResults} */ (await page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })"));
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      assert.deepEqual(serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), [], variant);
    }
  }
}

export async function finish() {
  assert.deepEqual(complaints, []);
  await browser.close();
}
