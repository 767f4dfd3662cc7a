// Draws a flow as a column of cards.

import { all, byId, fill, findingList, h, icon, spanText } from "./dom.js";
import { branchTitle, kinds, REQUEST, stepOf, titleOf, valuesAt } from "./model.js";
import { personText } from "./people.js";
import { conditionText } from "./rules.js";

/** What each card looked like before it was marked. @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/** Makes an element's children like those of fresh. What is the same stays in place, so the browser need not lay it out again. @param {Element} parent @param {Element} fresh */
function patch(parent, fresh) {
  /** @param {HTMLElement} child */
  const keyOf = ({ dataset, className }) => dataset.id ?? `${className} ${dataset.after ?? dataset.key}`;
  const old = new Map(all(":scope > *", parent).map((child) => [keyOf(child), child]));
  const children = all(":scope > *", fresh).map((child) => {
    const same = old.get(keyOf(child));
    if (!same || drawn.get(same) !== drawn.get(child)) return child;
    if (child.dataset.key) patch(same, child);
    return same;
  });
  const staying = new Set(children);
  for (const child of all(":scope > *", parent)) if (!staying.has(child)) child.remove();
  children.forEach((child, at) => parent.children[at] === child || parent.insertBefore(child, parent.children[at] ?? null));
}

/** @param {string} id */
export const nodeOf = (id) => all("[data-id]", byId("flow")).find((node) => node.dataset.id === id);

/** What a card does, in a line. @param {Card} card @param {Value[]} values @param {Offer} offer */
function summary(card, values, offer) {
  const people = (card.people ?? []).map((person) => personText(person, values));
  switch (card.kind) {
    case "approval": case "task": case "copy":
      if (card.mode === "some") return `${card.need ?? 0} of: ${people.join(", ")}`;
      return people.join(card.mode === "turn" ? ", then " : card.mode === "all" || card.kind === "copy" ? " and " : " or ");
    case "wait": return card.until ? `Until “${values.find(({ key }) => key === card.until)?.label ?? card.until}”` : spanText(card.for ?? "");
    case "table": return offer.tables.find(({ key }) => key === card.table)?.name ?? card.table;
    case "automatic": return card.action?.method ? `${card.action.method} ${card.action.url ?? ""}` : stepOf(offer, card.action)?.title ?? card.action?.handler ?? card.action?.topic;
    case "call": return offer.processes.find(({ key }) => key === card.process)?.name ?? card.process;
    default: return card.element;
  }
}

/** @param {Card} card */
const tags = (card) => [
  card.due && `Due in ${spanText(card.due)}`, card.remind && "Reminders", card.escalateAfter && "Escalates", card.deadline && `Deadline ${spanText(card.deadline)}`,
  card.fields?.length && `${card.fields.length} field${card.fields.length > 1 ? "s" : ""}`, Object.values(card.undo ?? {}).some(Boolean) && "Has an undo",
].flatMap((tag) => (tag ? h("span", "tag", tag) : []));

/** @param {Flow} flow @param {Offer} offer */
export function drawFlow(flow, offer) {
  const values = valuesAt(flow, offer), free = !flow.locked;

  /** @param {string} id @param {string} className @param {Child[]} children */
  const node = (id, className, ...children) => {
    const element = h("div", { className: `ds-node ${className}`, role: "button", tabIndex: -1, data: { id } }, children, h("div", "ds-findings"));
    drawn.set(element, element.outerHTML);
    return element;
  };

  /** @param {string} className @param {string} key @param {Child[]} children */
  const box = (className, key, ...children) => h("div", { className, data: { key } }, children);

  /** @param {Kind | "request"} kind @param {string} caption @param {string} title @param {string} [text] */
  const face = (kind, caption, title, text) => [
    h("span", "ds-badge", icon(kind)),
    h("div", "ds-words", caption !== title && h("small", "", caption), h("b", "", h("bdi", "", title)), text && h("p", "", h("bdi", "", text))),
  ];

  /** The place below a card, or at the top of a branch. @param {string} after */
  const gap = (after) => h("div", { className: "ds-gap", data: { after } },
    free && h("button", { type: "button", className: "ds-plus", ariaLabel: "Add a step here", title: "Add a step", tabIndex: -1 }, icon("plus")));

  /** @param {Card} card @param {Branch} branch @param {number} at */
  const lane = (card, branch, at) => box("ds-lane", branch.id,
    node(branch.id, `ds-branch ds-${card.kind}`, h("b", "", h("bdi", "", branchTitle(branch, at))), card.kind === "condition" && h("p", "", h("bdi", "", conditionText(branch, values)))),
    free && column(branch, branch.id));

  /** @param {Card} card */
  const draw = (card) => {
    const own = card.branches
      ? node(card.id, `ds-split ds-${card.kind}`, icon(card.kind), h("b", "", h("bdi", "", titleOf(card))))
      : node(card.id, `ds-card ds-${card.kind}`, face(card.kind, kinds[card.kind][0], titleOf(card), summary(card, values, offer)), h("div", "tags", tags(card)));
    own.draggable = free;
    if (!card.branches) return own;
    const more = free && h("button", { type: "button", className: "ds-more", tabIndex: -1, data: { for: card.id } }, icon("plus"), "Branch");
    return box("ds-block", card.id, box("ds-head", card.id, own, more), box("ds-lanes", card.id, card.branches.map((branch, at) => lane(card, branch, at))));
  };

  /** @param {Column} of @param {string} id @returns {Child} */
  const column = (of, id) => [gap(id), (of.cards ?? []).map((card) => [draw(card), gap(card.id)])];

  const request = flow.form?.length ? face("request", "Request", flow.name, flow.form.map(({ label }) => label).join(", ")) : face("request", "Start", flow.name);
  byId("flow").classList.toggle("ds-locked", !free);
  patch(byId("flow"), h("div", "", node(REQUEST, "ds-card ds-request", request), column(flow, REQUEST), free && h("div", "ds-end", "Done")));
}

/** Marks the cards in place, so that a click that is under way is not lost. @param {string} selected @param {Finding[]} findings @param {string[] | null} path */
export function markFlow(selected, findings, path) {
  byId("flow").classList.toggle("ds-tried", !!path);
  for (const node of all("[data-id]", byId("flow"))) {
    const { id = "" } = node.dataset, own = findings.filter(({ at }) => (at ?? REQUEST) === id), list = /** @type {HTMLElement} */ (node.lastElementChild);
    const shown = own.map(({ message }) => message).join("");
    if (list.textContent !== shown) fill(list, findingList(own));
    node.classList.toggle("ds-faulty", own.some(({ warning }) => !warning));
    node.classList.toggle("ds-taken", !!path?.includes(id));
    node.ariaCurrent = id === selected && !path ? "true" : null;
    if (node.tabIndex !== -Number(id !== selected)) node.tabIndex = id === selected ? 0 : -1;
  }
}
