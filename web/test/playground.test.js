// The playground, on a server that this file starts.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, test } from "node:test";
import { binary, MARKUP, open } from "./browser.js";

const server = spawn(binary, ["serve", "--port", "0"], { stdio: ["ignore", "pipe", "inherit"] });
after(() => server.kill());
const [home] = String(await once(server.stdout, "data")).match(/http:\S+/) ?? assert.fail("it gave no address");

/** @typedef {import("playwright-core").Page} Page */

/** The verdicts that head each column's first section, once the page has settled. @param {Page} page */
async function verdicts(page) {
  await page.locator("#results:not(.stale) > *").first().waitFor();
  return page.locator("article section:first-of-type h2 .badge").allInnerTexts();
}

/** @param {Page} page @param {string} editor @param {string | RegExp} old @param {string} replacement */
async function edit(page, editor, old, replacement) {
  await page.fill(editor, (await page.inputValue(editor)).replace(old, replacement));
}

test("verdict, states and graph follow the test", async (context) => {
  const page = await open(context, home);
  assert.deepEqual(await verdicts(page), ["forbidden"]);
  assert.equal(await page.locator(".states li").count(), 2);
  await edit(page, "#test", "st.release.gpu", "st.release.cta");
  assert.deepEqual(await verdicts(page), ["allowed"]);
  assert.equal(await page.locator(".states li").count(), 3);
  assert.match((await page.locator("svg").first().textContent()) ?? "", /release, block/);
});

test("an error names its line, and goes when it is mended", async (context) => {
  const page = await open(context, home);
  await verdicts(page);
  await edit(page, "#test", "st [x], 1", "st [x, 1");
  assert.deepEqual(await verdicts(page), []);
  assert.match(await page.locator(".error p").innerText(), /^Line 6, column \d+/);
  assert.equal(await page.locator("#gutter .wrong").innerText(), "6");
  await edit(page, "#test", "st [x, 1", "st [x], 1");
  assert.deepEqual(await verdicts(page), ["forbidden"]);
});

test("two models stand side by side, and a link carries all", async (context) => {
  const page = await open(context, home);
  await verdicts(page);
  await page.selectOption("#example", "ptx/spec/store-buffering-acq-rel");
  await page.selectOption("#other", "sc");
  assert.deepEqual(await verdicts(page), ["allowed", "forbidden"]);
  await page.click("#model-editor summary");
  await edit(page, "#model-text", /$/, "\nacyclic po | rf | co | fr as Mine\n");
  assert.deepEqual(await verdicts(page), ["forbidden", "forbidden"]);

  const copy = await open(context, page.url(), home);
  assert.deepEqual(await verdicts(copy), ["forbidden", "forbidden"]);
  assert.equal(await copy.inputValue("#test"), await page.inputValue("#test"));
  assert.match(await copy.locator("article").first().innerText(), /ptx \(edited\).*the axiom Mine/s);
});

test("markup in a link stays text", async (context) => {
  const text = `test "${MARKUP}"\nglobal x\nthread { st [x], 1 }\nallowed x == 1\n`;
  const link = new URLSearchParams({ test: text, model: MARKUP, other: "sc", "other-text": `include "${MARKUP}"` });
  const page = await open(context, `${home}#${link}`, home);
  assert.deepEqual(await verdicts(page), ["allowed"]);
  assert.equal(await page.locator("h1").innerText(), `${MARKUP} under ptx`);
  assert.ok((await page.locator(".error p").innerText()).includes(MARKUP));
  assert.equal(await page.locator("img").count(), 0);
});
