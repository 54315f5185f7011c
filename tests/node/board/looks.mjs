// Every kind of page is accessible and fits a phone. The night is the one in tests/e2e/board.rs.
import assert from "node:assert/strict";

import { arriveAt, complaints, finish, link, look, numberOf, open, origin, page, see } from "./browser.mjs";

await page.goto(link);
await arriveAt("to review");
await look("overview");
await page.keyboard.press("?");
await see("#shortcuts", "Comment on the chosen lines");
await look("shortcuts");
await page.keyboard.press("Escape");

await open("Round prices to whole cents");
await page.getByRole("link", { name: "src/price.rs:" }).click();
await see(".rows .finding", "A negative discount");
await page.locator(".rows .keyword").first().waitFor();
await see(".added mark", "half_up");
await numberOf("half_up(exact)").click();
await page.keyboard.type("Does the invoice round the same way?");
await look("task");
await page.evaluate("scrollTo(0, 0)");
for (const name of ["Accept", "Reject", "Send back"]) {
  await page.locator(".bar").getByRole("button", { name }).click();
  await look(name.toLowerCase().replace(" ", "-"));
  await page.keyboard.press("Escape");
}
await page.getByRole("link", { name: "Log and receipt" }).click();
await see("#receipt", "Outcome");
await look("run");

for (const [name, address] of [
  ["log", `${page.url().slice(origin.length)}/log`],
  ["question", "/task?id=2"],
  ["failed-check", "/task?id=3"],
  ["proposal", "/task?id=5"],
  ["tasks", "/tasks"],
  ["runs", "/runs"],
  ["add", "/task/new"],
  ["edit", "/task/edit?org=acme&id=4"],
]) {
  await page.goto(origin + address);
  await look(name);
}
assert.deepEqual(complaints, []);
await page.goto(`${origin}/nothing`);
await look("error");
await page.getByRole("link", { name: "Go to the first page" }).click();
await arriveAt("to review");
complaints.length = 0;
await finish();
