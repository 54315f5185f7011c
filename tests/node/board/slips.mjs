// Double clicks, stale pages, long comments and a phone.
import assert from "node:assert/strict";

import { PHONE, arriveAt, button, complaints, finish, link, numberOf, origin, page, press, see, sh } from "./browser.mjs";

const stageOf = (/** @type {number} */ id) => JSON.parse(sh(`agent-worker task show ${id} --json`)).status;

async function openTask(/** @type {number} */ id, /** @type {string} */ title) {
  await page.goto(`${origin}/task?id=${id}`);
  await arriveAt(title);
}

// The link is followed from another site's page.
await page.route("http://mail.example/", (route) => route.fulfill({ contentType: "text/html", body: `<link rel=icon href=data:,><a href="${link}">Open</a>` }));
await page.goto("http://mail.example/");
complaints.length = 0;
await page.getByRole("link").click();
await arriveAt("4 to review");

await openTask(1, "First");
await press("Accept");
await page.getByLabel("Onto a new branch").check();
await page.getByLabel("Name of the branch").fill("no such name");
await press("Accept and land");
await see("#notice", "That did not work");
await arriveAt("First");
await press("Accept");
assert.ok(await page.getByLabel("Onto a new branch").isChecked(), "a second try lands where the first would have");
await page.getByLabel("Onto main").check();
await button("Accept and land").dblclick();
await arriveAt("Second");
assert.deepEqual([stageOf(1), stageOf(2)], ["done", "review"]);

// The second click comes when the next page has another button in the same place.
await openTask(5, "Unreleased");
await press("Release");
await button("Hold").waitFor();
await arriveAt("Unreleased");
await button("Hold").hover();
await page.mouse.down({ clickCount: 2 });
await page.mouse.up({ clickCount: 2 });
await page.reload();
assert.equal(stageOf(5), "ready");
await press("Hold");
await button("Release").waitFor();

await openTask(2, "Second");
sh("echo 'exit 7' >scripts/2; agent-worker task release 2; agent-worker once || true");
await see("#news", "has had a run since this page was loaded");
await press("Accept");
await press("Accept and land");
await see("#notice", "has run again since it was shown");
await page.getByRole("link", { name: "See the newer run" }).click();
await see("#receipt", "failed");
assert.equal(stageOf(2), "review");

await openTask(3, "Third");
const box = page.getByLabel("What should the next session do?");
await press("Send back");
await box.fill("  \n ");
await press("Send to the next session");
await see("#notice", "the comment is empty");
await arriveAt("Third");
const long = "0123456789".repeat(720);
await press("Send back");
await box.fill(long);
await page.keyboard.press("Escape");
await page.reload();
await arriveAt("Third");
await press("Send back");
assert.equal(await box.inputValue(), long);
await press("Send to the next session");
await see("#notice", "Task 3 is ready.");
assert.equal(JSON.parse(sh("agent-worker task show 3 --json")).comments.at(-1).text, long);

// A change of 5,000 lines in a large file, and then a small one.
await page.setViewportSize(PHONE);
await openTask(4, "Large");
await page.getByRole("link", { name: "Files", exact: true }).tap();
await page.locator("#files").getByRole("link", { name: "a-large.py" }).tap();
for (const line of [999, 1999, 2999, 3999, 4999, 5000]) {
  await page.locator(".rows").getByText(`value_${line} =`).scrollIntoViewIfNeeded();
}
await see(".rows .constant", "5000");
await numberOf("value_4999 =").tap();
await numberOf("value_5000 =").tap();
await page.getByLabel("Your comment on lines 4999 to 5000").fill("Enough.");
const bar = await button(/^Send back/).boundingBox();
assert.ok(bar && bar.y > 0 && bar.y + bar.height <= PHONE.height, "the buttons are in sight");

await page.goto(origin);
await arriveAt("to review");
await page.evaluate("scrollTo(0, 400); document.querySelector('[action=\"/pause\"]').requestSubmit()");
await see("#notice", "Paused");
await arriveAt("to review");
assert.equal(await page.evaluate("scrollY"), 400);

// An accept that has to run its check again shows that.
await openTask(4, "Large");
await press("Accept");
await see("#accept .unsent", "accepting does not send them");
sh("touch slow");
await press("Accept and land");
await arriveAt("Accepting task 4");
await see("#progress", "check");
sh("rm slow");
await arriveAt("Second");
assert.equal(stageOf(4), "done");
await finish();
