// Makes elements. It is the only way that text gets into the page, and it never parses any.

/** @typedef {Node | string | number | null | undefined | false} Child */

// Controls but for tab and newline, and the marks that would reorder or hide the text around them.
const UNSEEN = /[^\P{Cc}\t\n]|[\p{Bidi_Control}\u200b\ufeff]/gu;

/** @param {string} text */
function spellOut(text) {
  return text.replace(UNSEEN, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * Replaces an element's children. Null, undefined and false stand for nothing.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  const nodes = document.createDocumentFragment();
  for (const child of children.flat()) {
    if (child instanceof Node) nodes.append(child);
    else if (child || child === 0) nodes.append(spellOut(String(child)));
  }
  parent.replaceChildren(nodes);
}

/**
 * @param {Element} target
 * @param {Record<string, unknown>} attributes A function is a listener for the event of that name.
 */
function assign(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") target.addEventListener(name, (event) => value(event));
    else if (value !== false && value != null) target.setAttribute(name, String(value));
  }
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} attributes
 * @param {(Child | Child[])[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  assign(made, attributes);
  fill(made, ...children);
  return made;
}

/**
 * @param {"svg" | "path"} tag
 * @param {Record<string, unknown>} attributes
 */
export function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  assign(made, attributes);
  return made;
}

/**
 * A form that stays on the page.
 * @param {string} layout Its class.
 * @param {() => void} submit
 * @param {(Child | Child[])[]} children
 */
export function form(layout, submit, ...children) {
  const made = el("form", { class: layout }, ...children);
  made.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return made;
}
