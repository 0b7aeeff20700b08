// The playground: sends the test and models to the server as they change, and keeps them in the address.

/** @typedef {{ tests: Record<string, string>, models: [string, string][] }} Catalog */
/** @typedef {{ name: string, text?: string }} Choice */

const FIRST_EXAMPLE = "ptx/basics/message-passing";
/** The version of the links' layout. */
const LINK_VERSION = "1";

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
function element(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page lacks #${id}`);
  return found;
}

const example = element("example", HTMLSelectElement);
const test = element("test", HTMLTextAreaElement);
const gutter = element("gutter", HTMLElement);
const results = element("results", HTMLElement);
const status = element("status", HTMLElement);

/** @type {Catalog} */
const catalog = await (await fetch("/catalog.json")).json();
const bundled = new Map(catalog.models);

/** A model's menu and editor. */
class ModelPicker {
  /** @param {string} key */
  constructor(key) {
    this.key = key;
    this.menu = element(key, HTMLSelectElement);
    this.editor = element(`${key}-editor`, HTMLDetailsElement);
    this.text = element(`${key}-text`, HTMLTextAreaElement);
    /** The bundled model that the editor's text started as. */
    this.origin = "";
    this.menu.append(...catalog.models.map(([name]) => new Option(name)));
    this.menu.addEventListener("change", () => {
      this.show(this.menu.value);
      update();
    });
    this.text.addEventListener("input", () => {
      this.menu.value = this.origin;
      update();
    });
  }

  /** @param {string} name @param {string | null} [text] */
  show(name, text) {
    this.origin = name;
    this.text.value = text ?? bundled.get(name) ?? "";
    this.editor.hidden = name === "" && !text;
  }

  /** @returns {Choice} */
  choice() {
    const isEdited = this.text.value !== (bundled.get(this.origin) ?? "");
    return isEdited ? { name: this.menu.value, text: this.text.value } : { name: this.menu.value };
  }

  /** @param {URLSearchParams} link */
  save(link) {
    const { name, text } = this.choice();
    if (name) link.set(this.key, name);
    if (text !== undefined) link.set(`${this.key}-text`, text);
  }

  /** @param {URLSearchParams} link */
  load(link) {
    const name = link.get(this.key) ?? "";
    this.menu.value = bundled.has(name) ? name : "";
    this.show(this.menu.value, link.get(`${this.key}-text`));
  }
}

const model = new ModelPicker("model");
const other = new ModelPicker("other");

function address() {
  const link = new URLSearchParams({ v: LINK_VERSION, test: test.value });
  model.save(link);
  other.save(link);
  return `#${link}`;
}

function numberLines() {
  const count = test.value.split("\n").length;
  test.rows = count + 2;
  const numbers = Array.from({ length: count }, (_, index) => {
    const number = document.createElement("span");
    number.className = "number";
    number.textContent = number.dataset.line = String(index + 1);
    return number;
  });
  gutter.replaceChildren(...numbers);
}

async function check() {
  const second = other.menu.value ? other.choice() : null;
  const body = JSON.stringify({ test: test.value, model: model.choice(), other: second });
  const response = await fetch("/check", { method: "POST", headers: { "content-type": "application/json" }, body });
  const answer = await response.text();
  if (!response.ok) throw new Error(answer);
  // The server has escaped all text in it, and the page's policy runs no inline script.
  results.innerHTML = answer;
  const wrong = results.querySelector(".error[data-line]")?.getAttribute("data-line");
  gutter.children[Number(wrong) - 1]?.classList.add("wrong");
  const used = results.querySelector("article")?.dataset.model;
  if (used && !model.menu.value && model.choice().text === undefined && used !== model.origin) model.show(used);
  // Browsers limit how often the address may change, so it follows answers and not keys.
  history.replaceState(null, "", address());
}

let isChecking = false;
let isOutdated = false;

/** One request is under way at a time; the edits made meanwhile go into the next. */
async function update() {
  numberLines();
  example.value = Object.keys(catalog.tests).find((name) => catalog.tests[name] === test.value) ?? "";
  isOutdated = true;
  if (isChecking) return;
  isChecking = true;
  results.classList.add("stale");
  while (isOutdated) {
    isOutdated = false;
    status.textContent = "";
    await check().catch((/** @type {Error} */ error) => {
      results.replaceChildren();
      status.textContent = error instanceof TypeError ? "The server does not answer." : error.message;
    });
  }
  results.classList.remove("stale");
  isChecking = false;
}

function load() {
  const link = new URLSearchParams(location.hash.slice(1));
  test.value = link.get("test") ?? catalog.tests[FIRST_EXAMPLE] ?? "";
  model.load(link);
  other.load(link);
  update();
}

/** @type {HTMLOptGroupElement | undefined} */
let group;
for (const name of Object.keys(catalog.tests)) {
  const split = name.lastIndexOf("/");
  if (group?.label !== name.slice(0, split)) {
    group = example.appendChild(document.createElement("optgroup"));
    group.label = name.slice(0, split);
  }
  group.append(new Option(name.slice(split + 1), name));
}

example.addEventListener("change", () => {
  test.value = catalog.tests[example.value] ?? test.value;
  update();
});
test.addEventListener("input", update);
window.addEventListener("hashchange", load);
element("share", HTMLButtonElement).addEventListener("click", () => {
  navigator.clipboard.writeText(new URL(address(), location.href).href).then(
    () => status.replaceChildren("Copied. It opens wherever `fenceline serve` runs on this port."),
    () => status.replaceChildren("Copy the address from the browser's bar."),
  );
});
load();
