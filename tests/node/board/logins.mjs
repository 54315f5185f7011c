// A phone's login, through a TLS proxy. It is given the link at the proxy's address.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import process from "node:process";

import { chromium } from "playwright-core";

import { CHROMIUM, PHONE, boardsPid, finish, link, origin, sh } from "./browser.mjs";

const [, publicLink] = sh("agent-worker board --link").split("\n");
const proxy = publicLink.slice(0, publicLink.indexOf("/login"));

async function openBrowser(/** @type {string} */ profile) {
  const context = await chromium.launchPersistentContext(`${process.env.HOME}/${profile}`, { ...CHROMIUM, ignoreHTTPSErrors: true, viewport: PHONE });
  const page = await context.newPage();
  const heading = async (/** @type {string} */ address) => {
    await page.goto(address);
    return page.locator("h1").innerText();
  };
  return { context, page, heading };
}

// A chat's preview follows redirects and keeps cookies.
assert.match(sh(`curl -skL --noproxy '*' -b jar -c jar '${publicLink}'`), /Open the board/);
let phone = await openBrowser("phone");
assert.equal(await phone.heading(publicLink), "All is well");
assert.match(sh(`curl -sk --noproxy '*' -b jar ${proxy}/`), /The board needs its link/);
assert.equal(await phone.heading(publicLink), "All is well");
await phone.context.close();

sh(`kill ${boardsPid}; while kill -0 ${boardsPid} 2>/dev/null && ! grep -q zombie /proc/${boardsPid}/status; do sleep 0.02; done`);
const restarted = spawn("agent-worker", ["board", "--port", origin.split(":")[2], "--origin", proxy], { stdio: ["ignore", "pipe", "inherit"] });
process.on("exit", () => restarted.kill());
await new Promise((resolve) => restarted.stdout.once("data", resolve));

// A link in a chat's web page leads to any page, after the browser and the board have both been restarted.
phone = await openBrowser("phone");
await phone.page.route("http://chat.example/", (route) => route.fulfill({ contentType: "text/html", body: `<a href="${proxy}/tasks">Open</a>` }));
await phone.page.goto("http://chat.example/");
await phone.page.getByRole("link").click();
await phone.page.getByRole("button", { name: "Pause" }).click();
await phone.page.getByText("Paused: a run").waitFor();
assert.equal(await phone.heading(link), "The board needs its link");

sh("agent-worker board --log-out");
assert.equal(await phone.heading(proxy), "The board needs its link");
await phone.context.close();
restarted.kill();
await finish();
