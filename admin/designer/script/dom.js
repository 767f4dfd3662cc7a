// Elements, icons and the controls that all editors share.

/**
 * Makes an element. Text is always text, never markup.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {string | Partial<HTMLElementTagNameMap[T]> & {data?: Record<string, string>}} props a class, or properties
 * @param {Child[]} children
 */
export function h(tag, props = "", ...children) {
  const element = document.createElement(tag);
  const { data, ...rest } = typeof props === "string" ? { data: {}, ...(props && { className: props }) } : props;
  fill(element, children);
  Object.assign(element.dataset, data);
  Object.assign(element, rest);
  return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  /** @type {(child: Child) => (Node | string)[]} */
  const flat = (child) => (Array.isArray(child) ? child.flatMap(flat) : child ? [child] : []);
  element.replaceChildren(...flat(children));
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} selector @param {ParentNode} within */
export const all = (selector, within = document) => /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);

const paths = {
  request: "M4 2h6l3 3v9H4zM6.5 8h4M6.5 11h4", approval: "M8 1.8a6.2 6.2 0 100 12.4A6.2 6.2 0 008 1.8zM5.3 8.2l1.9 1.9 3.5-3.9",
  task: "M8 2.3a2.6 2.6 0 100 5.2 2.6 2.6 0 000-5.2zM2.8 14c0-5.5 10.4-5.5 10.4 0", copy: "M14 2L2 7l4.5 2.5L9 14zM14 2L6.5 9.5",
  condition: "M8 1.5L14.5 8 8 14.5 1.5 8z", parallel: "M8 1.5V5M3.5 14V5h9v9M1.8 12l1.7 2 1.7-2M10.8 12l1.7 2 1.7-2",
  wait: "M8 1.8a6.2 6.2 0 100 12.4A6.2 6.2 0 008 1.8zM8 4.5V8l2.5 1.5", table: "M2 3h12v10H2zM2 6.5h12M2 9.8h12M6.5 3v10",
  automatic: "M9 1.5L3 9h4.5L7 14.5 13 7H8.5z", call: "M2 3h12v10H2zM8 5.5v5M5.5 8h5", other: "M2 4h12v8H2z",
  plus: "M8 3.5v9M3.5 8h9", minus: "M3.5 8h9", close: "M4 4l8 8M12 4l-8 8", up: "M8 13V3M4 7l4-4 4 4", down: "M8 3v10M4 9l4 4 4-4",
  left: "M13 8H3M7 4L3 8l4 4", right: "M3 8h10M9 4l4 4-4 4", duplicate: "M5.5 5.5h8v8h-8zM2.5 10.5v-8h8",
  remove: "M2.5 4h11M6 4V2h4v2M4 4l.6 10h6.8L12 4", undo: "M5.5 3L2.5 6l3 3M2.5 6H10a3.5 3.5 0 010 7H7",
  redo: "M10.5 3l3 3-3 3M13.5 6H6a3.5 3.5 0 000 7h3", fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
};

/** @param {keyof typeof paths} name */
export function icon(name) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", "ds-icon");
  svg.ariaHidden = "true";
  svg.appendChild(document.createElementNS(svg.namespaceURI, "path")).setAttribute("d", paths[name]);
  return svg;
}

/** @param {Child} label @param {() => void} onclick */
export const button = (label, onclick, className = "") => h("button", { type: "button", className, onclick }, label);

/** A button that shows only its icon. @param {keyof typeof paths} name @param {string} title @param {() => void} onclick */
export const tool = (name, title, onclick, disabled = false) =>
  h("button", { type: "button", className: "ds-tool", title, ariaLabel: title, onclick, disabled }, icon(name));

/** @param {string} text @param {() => void} onclick */
export const adder = (text, onclick) => button([icon("plus"), text], onclick, "ds-adder");

/** @param {string} label @param {Child} control @param {Child} [hint] */
export const labelled = (label, control, hint) => h("label", "", label, control, hint && h("small", "ds-hint", hint));

/** Several controls under one caption. @param {string} label @param {Child[]} children */
export const group = (label, ...children) => h("fieldset", "ds-group", h("legend", "", label), children);

/** @param {Child[]} children */
export const hint = (...children) => h("p", "ds-hint", children);

/** @typedef {{className?: string, name?: string, placeholder?: string, ariaLabel?: string, spellcheck?: boolean, maxLength?: number}} Options */

/** @param {string | undefined} value @param {(value: string) => void} set @param {Options & {type?: string, inputMode?: string, min?: string, max?: string}} props */
export function input(value, set, props = {}) {
  const element = h("input", { autocomplete: "off", ...props, value: value ?? "" });
  element.oninput = () => set(element.value);
  return element;
}

/** @param {string | undefined} value @param {(value: string) => void} set @param {Options & {rows?: number}} props */
export function area(value, set, props = {}) {
  const element = h("textarea", { rows: 2, ...props, value: value ?? "" });
  element.oninput = () => set(element.value);
  return element;
}

/**
 * A list to choose from. A value that is not in it stays, so that nothing changes unseen.
 * @param {string | undefined} value @param {string[][]} options values with their labels @param {(value: string) => void} set
 */
export function select(value, options, set, ariaLabel = "") {
  const chosen = value ?? "";
  if (!options.some(([key]) => key === chosen)) options = [[chosen, chosen || "Choose…"], ...options];
  const element = h("select", { ariaLabel: ariaLabel || null }, options.map(([key, label]) => h("option", { value: key, selected: key === chosen }, label)));
  element.onchange = () => set(element.value);
  return element;
}

/** @param {string} label @param {boolean | undefined} checked @param {(checked: boolean) => void} set */
export function tick(label, checked, set) {
  const box = h("input", { type: "checkbox", checked: !!checked, onchange: () => set(box.checked) });
  return h("label", "tick", box, label);
}

/** @type {Record<string, string>} */
const units = { D: "day", H: "hour", M: "minute" };
const isoSpan = /^(?:P(.+)(D)|PT(.+)([HM]))$/;

/** Spells out an ISO 8601 duration. @param {string} iso */
export function spanText(iso) {
  const [count, unit] = isoSpan.exec(iso)?.slice(1).filter(Boolean) ?? [];
  return unit ? `${count} ${units[unit]}${count === "1" ? "" : "s"}` : iso;
}

/** A length of time. @param {string} label @param {string | undefined} iso @param {(iso: string) => void} set @param {string} [help] */
export function span(label, iso, set, help) {
  const [count = "", unit = "D"] = isoSpan.exec(iso ?? "")?.slice(1).filter(Boolean) ?? [];
  if (iso && !count) return labelled(label, input(iso, set), help);
  const write = () => {
    const typed = number.value.trim().replace(",", ".");
    set(typed && (choice.value === "D" ? `P${typed}D` : `PT${typed}${choice.value}`));
  };
  const number = input(count, write, { inputMode: "decimal", placeholder: "—", ariaLabel: label });
  const choice = select(unit, Object.entries(units).map(([key, name]) => [key, `${name}s`]), write, `${label}: unit`);
  return h("div", "ds-span", h("span", "", label), number, choice, help && h("small", "ds-hint", help));
}

/** The sections that are unfolded, which stay so while the panel is drawn again. */
export const unfolded = new Set();

/** @param {string | object} key @param {Child} summary @param {Child[]} children */
export function fold(key, summary, ...children) {
  const element = h("details", { className: "ds-fold", open: unfolded.has(key) },
    h("summary", { onclick: () => (element.open ? unfolded.delete(key) : unfolded.add(key)) }, summary), h("div", "ds-stack", children));
  return element;
}

/** Replaces what is in an element, and keeps the focus at the same place. @param {HTMLElement} element @param {Child[]} children */
export function redraw(element, ...children) {
  const controls = () => all("input, select, textarea, button, summary", element);
  const focused = document.activeElement, at = controls().findIndex((control) => control === focused), { scrollTop } = element;
  fill(element, children);
  element.scrollTop = scrollTop;
  const namesakes = controls().filter(({ ariaLabel }) => ariaLabel && ariaLabel === focused?.ariaLabel);
  if (at >= 0) (namesakes.length === 1 ? namesakes[0] : controls()[at])?.focus({ preventScroll: true });
}

/** Asks before something that other cards depend on. @param {string} title @param {Child} body @param {string} verb @returns {Promise<boolean>} */
export function ask(title, body, verb) {
  const dialog = h("dialog", { ariaLabel: title }, h("div", "card sheet", h("h1", "", title), body,
    h("div", "buttons", button("Cancel", () => dialog.close()), button(verb, () => dialog.close("yes"), "primary"))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}

/** @param {Finding[]} findings */
export const findingList = (findings) => findings.map((f) => h("p", `ds-finding ${f.warning ? "warn" : "bad"}`, f.message));

/** Moves an item of a list. @template T @param {T[]} list @param {number} from @param {number} by */
export const shift = (list, from, by) => list.splice(from + by, 0, ...list.splice(from, 1));
