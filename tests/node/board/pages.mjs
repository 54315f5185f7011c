// Each of the given pages has its text, is accessible and fits a phone. They are given as name, address and text.
import { finish, given, link, look, origin, page, see } from "./browser.mjs";

await page.goto(link);
while (given.length > 0) {
  const [name, address, text] = given.splice(0, 3);
  await page.goto(origin + address);
  await see("main", text);
  await look(name);
}
await finish();
