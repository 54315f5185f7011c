// Pages follow a worker, and say when they cannot.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import process from "node:process";

import { PHONE, arriveAt, boardsPid, complaints, finish, link, look, open, origin, page, press, see, sh } from "./browser.mjs";

await page.goto(link);
await see("#output", "cargo test first");
await page.evaluate("window.wasNotReloaded = true");
await page.getByLabel("Tell the session something").fill("And then r");
sh("touch go-1");
await page.locator(".over").waitFor();
await page.keyboard.type("un a linter");
assert.equal(await page.getByLabel("Tell the session something").inputValue(), "And then run a linter");
await see("#output", "cargo test first");
await page.locator("#output pre").click();
await see("#output", "cargo test second");
await see("#live-run a", "Second");
await see("#review", "First");
assert.equal(await page.evaluate("window.wasNotReloaded"), true);

await look("live-overview");
await page.setViewportSize(PHONE);
const [live, toReview] = [await page.locator("#live").boundingBox(), await page.locator("#review").boundingBox()];
assert.ok(live && toReview && live.y < toReview.y, "on a phone, the live run comes first");

await open("Second");
await look("live-task");
const box = page.getByLabel("Tell the session something");
await box.fill("Leave the <b>docs</b> alone.");
sh("touch go-2");
await see("#output", "later <b>output</b>");
assert.equal(await box.inputValue(), "Leave the <b>docs</b> alone.");
await press("Steer");
await see("#notice", "gets it after its next tool call");
await arriveAt("Second");
assert.equal(await box.inputValue(), "");

await page.getByRole("link", { name: "Runs", exact: true }).click();
await arriveAt("Runs");
await open("Second");
await press("Pause");
await press("Resume");
await press("Pause");
await see("#worker", "paused");
await press("Cancel run");
await press("End the run");
await see("#heading", "cancelled");
assert.deepEqual(complaints, []);

sh(`kill ${boardsPid}`);
await see("#lost", "The board does not answer.");
const restarted = spawn("agent-worker", ["board", "--port", origin.split(":")[2]], { stdio: "ignore" });
process.on("exit", () => restarted.kill());
restarted.unref();
await page.locator("#lost").waitFor({ state: "hidden" });
sh("agent-worker board --log-out");
await see("#lost", "This browser is logged out.");
// The browser has complained of each request that failed.
await page.goto("about:blank");
complaints.length = 0;
await finish();
