// From the first page to commits in git, on any tracker.
import { arriveAt, button, finish, link, numberOf, open, page, press, see, sh } from "./browser.mjs";

await page.goto(link);
await arriveAt("4 to review");

// The one with a question comes first. It is answered by keyboard alone.
await page.keyboard.press("n");
await arriveAt("Drop the legacy endpoint");
await see("#question", "May the mobile app break?");
await page.keyboard.press("b");
await page.keyboard.type("No, keep it <b>working</b>.");
await page.keyboard.press("Control+Enter");

await arriveAt("Spell out the first line");
await page.keyboard.press("a");
await page.keyboard.press("Enter");

// One comment by keyboard, on a range, and one by pointer.
await arriveAt("Spell out the twenties");
await page.keyboard.press("]");
for (const key of "jjjjJJc") await page.keyboard.press(key);
await page.keyboard.type("Use capitals.");
await page.keyboard.press("Escape");
await numberOf("23").click();
await page.keyboard.type("This one too.");
await page.reload();
await see("#note-count", "2");
await page.getByLabel("Your comment on line 23").waitFor();
await press(/^Send back/);
await page.getByLabel("What should the next session do?").fill("Nearly.");
await press("Send to the next session");

await arriveAt("Remove the last line");
await press("Reject");
await page.getByLabel("Why is it rejected?").fill("It is needed.");
await press("Reject and close");
await arriveAt("Nothing will run");

// The page follows the worker.
sh("for try in $(seq 200); do test -e reworked -a -e answered || agent-worker once; done");
await arriveAt("2 to review");
await open("Spell out the twenties");
await see("#thread", "Use capitals.");
await see("#change .added", "TWENTY");
await page.locator("#note-count[hidden]").waitFor({ state: "attached" });
await page.getByRole("link", { name: "Round 2" }).first().click();
await see("#change .removed", "twenty");
await press("Accept");
await page.getByLabel("Onto a new branch").check();
await page.getByLabel("Name of the branch").fill("twenties");
await press("Accept and land");
await arriveAt("Drop the legacy endpoint");
await press("Accept");
await press("Accept and close");
await arriveAt("All is well");

await page.keyboard.press("+");
await arriveAt("Add a task");
await page.getByLabel("Title").fill("Write the changelog");
await page.getByLabel("Text").fill("Of *this* week.");
await page.getByLabel("Workplace").fill("api");
await press("Add and release");
await see("#asked em", "this");
await press("Hold");
await button("Release").waitFor();
await page.getByRole("link", { name: "Edit" }).click();
await page.getByLabel("Title").fill("Write the release notes");
await press("Save");
await arriveAt("Write the release notes");
await press("Release");
await button("Hold").waitFor();

await page.getByRole("link", { name: "Tasks", exact: true }).click();
await arriveAt("Tasks");
await page.keyboard.press("/");
await page.keyboard.type("SPELL out\n");
await page.getByRole("link", { name: "Done 2" }).click();
await open("Spell out the first line");
await see("#verdict", "Accepted");
await finish();
