// Links the parts of an explanation, and switches relations on and off. It listens on the document, so it
// also serves parts that arrive later.

/**
 * Whether two elements speak of the same thing. Letters name events only within one section.
 * @param {HTMLElement | SVGElement} pointed
 * @param {HTMLElement | SVGElement} other
 */
function isLinked(pointed, other) {
  const [own, its] = [pointed.dataset, other.dataset];
  const [here, there] = [pointed.closest("section"), other.closest("section")];
  if (here && there && here !== there) return false;
  if (own.event && its.event) return own.event === its.event;
  if (own.from && its.event) return [own.from, own.to].includes(its.event);
  if (own.from && its.from) return own.relation === its.relation && own.from === its.from && own.to === its.to;
  return (!!own.line && own.line === its.line) || (!!own.relation && own.relation === its.relation);
}

const LINKED = "[data-line], [data-relation]";

/** @param {ParentNode} root @param {string} selector */
function all(root, selector) {
  return [.../** @type {NodeListOf<HTMLElement | SVGElement>} */ (root.querySelectorAll(selector))];
}

/** @param {Event} event */
function pointedAt({ target }) {
  return target instanceof Element ? /** @type {HTMLElement | SVGElement | null} */ (target.closest(LINKED)) : null;
}

document.addEventListener("pointerover", (event) => {
  const pointed = pointedAt(event);
  for (const other of all(document, LINKED)) {
    other.classList.toggle("lit", pointed !== null && isLinked(pointed, other));
  }
});

document.addEventListener("click", (event) => {
  const pointed = pointedAt(event);
  if (!pointed || pointed.closest("aside, label")) return;
  const counterpart = all(document, `aside :is(${LINKED})`).find((other) => isLinked(pointed, other));
  counterpart?.scrollIntoView({ block: "nearest" });
});

document.addEventListener("change", ({ target }) => {
  const figure = target instanceof HTMLInputElement && target.closest("figure");
  if (!figure) return;
  for (const edge of all(figure, ".edge").filter((edge) => edge.dataset.relation === target.value)) {
    edge.classList.toggle("on", target.checked);
    edge.classList.toggle("off", !target.checked);
  }
});
