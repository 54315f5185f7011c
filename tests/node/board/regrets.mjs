// Whatever state a task is in, its page says so and offers a way on.
import assert from "node:assert/strict";

import { arriveAt, browser, button, finish, link, look, numberOf, origin, page, press, see, sh } from "./browser.mjs";

const show = (/** @type {number} */ id) => JSON.parse(sh(`agent-worker task show ${id} --json`));

async function openTask(/** @type {number} */ id, /** @type {string} */ title) {
  await page.goto(`${origin}/task?id=${id}`);
  await arriveAt(title);
}

await page.goto(link);
await openTask(1, "Rejected by mistake");
await press("Send back");
await page.getByLabel("From nothing").check();
await page.getByLabel("What should the next session do?").fill("Never mind.");
await page.reload();
await arriveAt("Rejected by mistake");
await press("Send back");
assert.ok(await page.getByLabel("With the change as it is").isChecked());
await look("draft");
await press("Discard the draft");
assert.equal(await page.getByLabel("What should the next session do?").inputValue(), "");
await page.keyboard.press("Escape");

// An input method's Escape leaves the comment open.
await numberOf("first").click();
await page.getByLabel("Your comment on line 1").dispatchEvent("keydown", { key: "Escape", isComposing: true });
assert.equal(await page.evaluate("document.activeElement.tagName"), "TEXTAREA");
await page.keyboard.press("Escape");

await press("Reject");
await press("Reject and close");
await see("#notice", "Task 1 is rejected");
await page.goto(`${origin}/tasks?fate=rejected`);
assert.deepEqual(await page.locator("#tasks .pill").allInnerTexts(), ["Rejected"]);
await openTask(1, "Rejected by mistake");
assert.match(await page.locator("#verdict").innerText(), /^Rejected/);
assert.equal(await page.locator("#verdict .good, #verdict.good").count(), 0);
await look("rejected");
await press("Run again");
assert.ok(await page.getByLabel("With the change rebased").isChecked());
await page.keyboard.press("Escape");
await press("Accept");
await press("Accept and land");
await see("#verdict .sentence", "Accepted: it is");

await openTask(2, "Bottom");
await press("Send back");
await page.getByLabel("What should the next session do?").fill("Wrong task.");
await press("Send to the next session");
await see("#notice", "Task 2 is ready.");
await look("undo");
await press("Undo");
await see("#thread", "is taken back");
assert.equal(show(2).status, "review");

// A refusal names the page's controls, and they do what it says.
sh("echo more >>\"$(agent-worker task path 3)/top\"");
await openTask(3, "Top");
await page.getByText("Edits by hand", { exact: true }).click();
await see("#edits", "+more");
await look("edited");
await press("Accept");
await press("Accept and land");
await see("#notice", "“Take in the edits” on task 3");
await arriveAt("Top");
assert.doesNotMatch(await page.locator("main").innerText(), /agent-worker task|--without/);
await press("Take in the edits");
await see("#notice", "is now at revision");
await arriveAt("Top");
await press("More");
await press("Run the checks");
await see("#notice", "Task 3, revision");
await arriveAt("Top");
await press("Edit the message");
await page.getByLabel("New message").fill("Put the top on");
await press("Save, and run the git hooks");
await see("#commit-message", "Put the top on");
await arriveAt("Top");
await press("Accept");
await page.getByLabel("Accept the whole stack").check();
await look("stack");
await press("Accept and land");
await see("#notice", "Task 3 is accepted");

await openTask(4, "Pictures");
await see("#asked", "src/__init__.py");
await page.locator(".pictures").scrollIntoViewIfNeeded();
await page.waitForFunction("[...document.querySelectorAll('.pictures img')].map((one) => one.naturalWidth).join() === '120,160'");
await page.setViewportSize({ width: 390, height: 844 });
assert.ok(await page.evaluate("[files, files.lastChild].every((list) => list.scrollHeight <= list.clientHeight)"));
await look("pictures");
await page.getByRole("link", { name: "Round 2" }).first().click();
await see("#change", "renamed from lines");

// A slow accept's refusal goes to the browser that asked, and into the thread.
const other = await browser.newPage();
await other.goto(sh("agent-worker board --link"));
sh("touch slow; cd root/api; touch fails; git add fails; git commit -qm fails");
await arriveAt("Pictures");
await press("Accept");
await press("Accept and land");
await arriveAt("Accepting task 4");
await page.goto("about:blank");
sh("rm slow");
while ((await other.locator("#thread .refusal").count()) === 0) {
  await other.goto(`${origin}/task?id=4`);
  assert.equal(await other.locator("#notice").count(), 0);
}
await other.reload();
assert.equal(await other.locator("#notice").count(), 0);
await openTask(4, "Pictures");
await see("#notice", "“Do not run the checks again” lands it");
await look("refused");

await openTask(5, "Unreleased");
await press("Mark as done");
await see(".heading", "Closed");
await press("Undo");
await button("Release").waitFor();

// An abandoned edit is not saved with a later one unseen.
await page.goto(`${origin}/task/edit?org=acme&id=5`);
await arriveAt("Edit task 5");
await page.getByLabel("Dollars for each run").fill("50");
await page.reload();
await see(".draft", "from a draft");
assert.equal(await page.locator(".restored").inputValue(), "50");
await look("edit-draft");
await page.getByRole("link", { name: "Cancel" }).click();
await page.getByRole("link", { name: "Edit" }).click();
await arriveAt("Edit task 5");
await page.getByLabel("Title").fill("Mended");
await press("Save");
await arriveAt("Mended");
assert.equal(show(5).settings.max_budget_usd, 1);
await finish();
