// Finding a task among many, and filing one among several orgs.
import assert from "node:assert/strict";

import { arriveAt, finish, link, look, origin, page, press, see, sh } from "./browser.mjs";

async function search(/** @type {string} */ words) {
  await page.getByLabel("Words, or an id").fill(words);
  await Promise.all([page.waitForEvent("load"), press("Search")]);
  return page.locator("#tasks a.entry").allInnerTexts();
}

await page.goto(link);
await arriveAt("Nothing will run");
await look("nobody");

await page.goto(`${origin}/tasks`);
assert.deepEqual(await search("ZEBRA"), ["Number 77"]);
assert.deepEqual(await search("#29"), ["Number 29"]);
assert.deepEqual(await search("#295"), ["Number 295"]);
assert.match(await page.locator("#tasks li").innerText(), /api · \d{4}-\d\d-\d\d/);
await press("Move to the front");
await see("#notice", "at the front of the queue");
await search("number");
assert.deepEqual((await page.locator("#tasks a.entry").allInnerTexts()).slice(0, 3), ["Number 295", "Number 9", "Number 1"]);
await search("number 29");
await look("search");

await page.goto(`${origin}/task/new`);
await page.getByLabel("Title").fill("For the site");
await page.getByLabel("Workplace", { exact: true }).fill("site");
await press("Add");
await arriveAt("For the site");
assert.equal(JSON.parse(sh("agent-worker task show 301 --json")).org, "two");
await page.goto(`${origin}/tasks`);
await page.getByLabel("Workplace").selectOption("site");
assert.deepEqual(await search(""), ["For the site"]);
await finish();
