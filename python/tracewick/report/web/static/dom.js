// Builds elements. A string always becomes a text node, so text from a trace is never markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string>} attributes A string is taken as the class.
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const all = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [key, value] of Object.entries(all)) element.setAttribute(key, value);
  return fill(element, ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children) if (child) parent.append(child);
  return parent;
}

/**
 * @template {HTMLElement} Target
 * @param {Target} element
 * @param {Record<string, string>} properties
 */
export function styled(element, properties) {
  for (const [key, value] of Object.entries(properties)) element.style.setProperty(key, value);
  return element;
}

/**
 * @param {string | Record<string, string>} attributes
 * @param {() => void} act
 * @param {Child[]} children
 */
export function button(attributes, act, ...children) {
  const element = el("button", attributes, ...children);
  element.addEventListener("click", act);
  return element;
}

/** @param {string} symbol @param {string} label @param {() => void} act */
export function iconButton(symbol, label, act) {
  return button({ class: "control icon", title: label, "aria-label": label }, act, symbol);
}

/** @param {string} label @param {(text: string) => void} changed */
export function searchBox(label, changed) {
  const input = el("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    spellcheck: "false",
  });
  input.addEventListener("input", () => changed(input.value.trim()));
  return input;
}

/** @param {string} title @param {string} about @param {Child[]} children */
export function card(title, about, ...children) {
  const header = el("header", {}, el("h2", {}, title), about && el("p", "muted", about));
  return el("section", { class: "card", "aria-label": title }, header, ...children);
}

/** @param {number} share */
export function cssShare(share) {
  return `${100 * share}%`;
}

/** Whether the browser should get the key. @param {KeyboardEvent} event */
export function isShortcut(event) {
  return event.ctrlKey || event.metaKey || event.altKey;
}

/** @param {number} value @param {number} least @param {number} most */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

/** Sizes a canvas to its box and clears it. @param {HTMLCanvasElement} canvas */
export function freshContext(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.textBaseline = "middle";
  return context;
}

/** Shows an error message until the user dismisses it. @param {unknown} problem */
export function complain(problem) {
  document.querySelector(".complaint")?.remove();
  const text = problem instanceof Error ? problem.message : String(problem);
  const box = el("div", { class: "complaint", role: "alert" }, text);
  box.append(iconButton("×", "Dismiss", () => box.remove()));
  document.body.append(box);
}
