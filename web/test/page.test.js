// The page and the picture that `fenceline explain` writes.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { binary, collisions, MARKUP, open, root } from "./browser.js";

const folder = mkdtempSync(join(tmpdir(), "fenceline-"));
after(() => rmSync(folder, { recursive: true }));
const MESSAGE_PASSING = "litmus/ptx/basics/message-passing.litmus";

/** @param {"html" | "svg"} format @param {string[]} flags */
function explain(format, ...flags) {
  const file = join(folder, `output.${format}`);
  const run = spawnSync(binary, ["explain", ...flags, `--${format}`, file], { cwd: root, encoding: "utf8" });
  assert.ok(run.status !== null && run.status !== 2, `${flags}: ${run.error ?? run.stderr}`);
  return pathToFileURL(file).href;
}

test("pointing links the source, the graph and the model", async (context) => {
  const page = await open(context, explain("html", MESSAGE_PASSING));
  const first = page.locator("section").first();
  await first.locator('svg [data-event="b"]').hover();
  assert.match(await page.locator(".listing .lit").innerText(), /st\.release/);
  await page.locator('.listing [data-line="11"]').hover();
  assert.equal(await first.locator("svg .event.lit").getAttribute("data-event"), "d");
  await first.locator('.steps [data-relation="synchronizes-with"]').hover();
  assert.match(await page.locator("aside .statement.lit").innerText(), /^synchronizes-with/);
  assert.ok(await first.locator('.edge[data-relation="synchronizes-with"] .line').isVisible());
  await first.locator(".statement").hover();
  assert.match(await page.locator("aside .statement.lit").innerText(), /^Causality/);
});

test("relations switch on and off", async (context) => {
  const page = await open(context, explain("html", MESSAGE_PASSING));
  const figure = page.locator("figure").first();
  for (const [relation, startsOn] of Object.entries({ rf: true, causality: false })) {
    const line = figure.locator(`.edge[data-relation="${relation}"] .line`);
    assert.equal(await line.isVisible(), startsOn);
    await figure.getByLabel(relation, { exact: true }).click();
    await page.mouse.move(0, 0);
    assert.equal(await line.isVisible(), !startsOn);
  }
});

test("the page follows light and dark", async (context) => {
  const page = await open(context, explain("html", MESSAGE_PASSING));
  for (const [colorScheme, paper] of /** @type {const} */ ([
    ["light", "rgb(255, 255, 255)"],
    ["dark", "rgb(20, 25, 32)"],
  ])) {
    await page.emulateMedia({ colorScheme });
    assert.equal(await page.locator("body").evaluate((body) => getComputedStyle(body).backgroundColor), paper);
    assert.equal(
      await page
        .locator(".paper")
        .first()
        .evaluate((rect) => getComputedStyle(rect).fill),
      paper,
    );
  }
});

test("markup in names stays text", async (context) => {
  const input = join(folder, "<b>&.litmus");
  const model = join(folder, "<i>.cat");
  const original = readFileSync(join(root, MESSAGE_PASSING), "utf8");
  writeFileSync(input, `${original.replace("test message-passing", `test "${MARKUP}"`)}// ${MARKUP}\n`);
  writeFileSync(model, 'include "ptx.cat"\n');
  const page = await open(context, explain("html", input, "--model", model));
  assert.equal(await page.locator("h1").innerText(), `${MARKUP} under ${model}`);
  assert.equal(await page.title(), `${input} - fenceline`);
  assert.equal(await page.locator("img, i, header b").count(), 0);
});

test("a picture is an SVG file by itself", async (context) => {
  const page = await open(context, explain("svg", MESSAGE_PASSING));
  assert.equal(await page.locator("parsererror").count(), 0);
  assert.equal(await page.locator(".event").count(), 4);
});

test("a kernel's page marks the race on its timeline", async (context) => {
  const input = join(folder, "late.ptx");
  const original = readFileSync(join(root, "examples/pipeline.ptx"), "utf8");
  writeFileSync(input, original.replace("wait_group 1", "wait_group 2"));
  const page = await open(context, explain("html", input, "--grid", "1", "--arg", "tiles=4"));
  assert.equal(await page.locator(".ring").count(), 2);
  await page.locator("svg text", { hasText: "wait_group 2" }).first().hover();
  assert.match(await page.locator(".listing .lit").innerText(), /cp\.async\.wait_group 2/);
  assert.deepEqual(await collisions(page), []);
});

test("no label overlaps another", async (context) => {
  const page = await open(context, explain("html", MESSAGE_PASSING));
  const tests = readdirSync(join(root, "litmus"), { recursive: true, encoding: "utf8" }).sort();
  const drawn = tests.filter((name) => name.endsWith(".litmus") && !name.startsWith("termination"));
  const sample = drawn.filter((_, index) => index % 5 === 0);
  for (const name of [...sample, "ptx/fences/independent-reads-sc.litmus"]) {
    await page.goto(explain("html", join("litmus", name)));
    assert.deepEqual(await collisions(page), [], name);
  }
});
