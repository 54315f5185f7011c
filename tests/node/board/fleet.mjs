// The list of a fleet's workers, and the work of another one.
import { finish, link, look, open, page, press, see } from "./browser.mjs";

await page.goto(link);
await see("#fleet", "(this one)");
await see("#fleet", "running");
await see("#fleet", "Slow");
await look("fleet");
await open("Quick");
await see("#summary", "Summary of 1.");
await see("#change .added", "41");
await page.goBack();
await page.locator("#in_progress").getByRole("link", { name: "Slow" }).click();
await see("#elapsed", "has it");
await press("Cancel run");
await press("End the run");
// The task may have moved before the page came back.
await page.locator("#news:has-text('in review by now'), #verdict:has-text('cancelled')").first().waitFor();
await finish();
