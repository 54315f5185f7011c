// Every link is followed, on a board that has hostile text in every field.
import assert from "node:assert/strict";

import { PHONE, arriveAt, finish, given, link, numberOf, origin, page, press, see } from "./browser.mjs";

const [hostile] = given;

async function check() {
  const foreign = "main img, main script, main style, main iframe, [onerror], [onfocus], [style], a:not([href^='/'], [href^='#'], [href^='https:'])";
  assert.deepEqual(await page.locator(foreign).evaluateAll((all) => all.map((element) => element.outerHTML)), [], page.url());
  assert.doesNotMatch(await page.locator("body").innerText(), /\u202e/, page.url());
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), PHONE.width, page.url());
}

await page.setViewportSize(PHONE);
await page.goto(link);
const addresses = new Set(["/", `/tasks?q=${encodeURIComponent(hostile)}`]);
for (const address of addresses) {
  await page.goto(origin + address);
  await check();
  const links = await page.locator("a[href^='/']").evaluateAll((all) => all.map((element) => element.getAttribute("href") ?? ""));
  for (const link of links) addresses.add(link.split("#")[0]);
}
assert.ok(addresses.size > 15);

await page.goto(`${origin}/task?id=1`);
await arriveAt(hostile);
for (const place of ["#asked", "#question", "#summary", "#checks", "#findings", "#evidence", "#proposals", "#files", ".path", ".rows .code", "#thread"]) {
  assert.ok((await page.locator(place).allTextContents()).join().includes(hostile), place);
}
await numberOf(hostile).click();
await page.keyboard.insertText(hostile);
await page.reload();
await press(/^Answer\s*1/);
await see("#notes p", hostile);
await check();
await finish();
