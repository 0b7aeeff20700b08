// What the browser tests share. FENCELINE names the binary, and CHROMIUM the browser if it is not on PATH.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const binary = process.env.FENCELINE ?? join(root, "target/debug/fenceline");

/** Markup that leaves a trace if it is ever run. */
export const MARKUP = "</script></title><img src=x onerror=alert(1)>&amp;";

const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? onPath.find(existsSync) ?? "chromium",
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
after(() => browser.close());

/**
 * Opens a page, and fails the test if it logs an error, opens a dialog or asks for anything outside `home`.
 * @param {import("node:test").TestContext} context
 * @param {string} url
 * @param {string} [home]
 */
export async function open(context, url, home = url) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("dialog", (dialog) => faults.push("a dialog opened") && dialog.dismiss());
  await page.route(
    (target) => !target.href.startsWith(home),
    (route) => faults.push(`it asked for ${route.request().url()}`) && route.abort(),
  );
  context.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/**
 * The labels of a page's pictures that overlap each other or leave their picture, with every relation on.
 * @param {import("playwright-core").Page} page
 */
export async function collisions(page) {
  return page.evaluate(() => {
    for (const edge of document.querySelectorAll(".edge")) edge.classList.add("on");
    return [...document.querySelectorAll("svg")].flatMap((picture) => {
      const frame = picture.getBoundingClientRect();
      const labels = [...picture.querySelectorAll("text")].map((text) => ({
        text: text.textContent,
        box: text.getBoundingClientRect(),
      }));
      return labels.flatMap(({ text, box }, index) => [
        ...(box.left < frame.left || box.right > frame.right || box.bottom > frame.bottom ? [`${text} is cut`] : []),
        ...labels
          .slice(0, index)
          .filter((other) => box.left < other.box.right && other.box.left < box.right)
          .filter((other) => box.top < other.box.bottom && other.box.top < box.bottom)
          .map((other) => `${text} overlaps ${other.text}`),
      ]);
    });
  });
}
