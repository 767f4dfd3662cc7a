// Draws a flow as a column of cards.

import { all, byId, fill, findingList, h, icon, spanText } from "./dom.js";
import { branchTitle, kinds, REQUEST, stepOf, titleOf, valuesAt } from "./model.js";
import { personText } from "./people.js";
import { conditionText } from "./rules.js";

/**
 * A part of the drawing. It is made only if there is none with its key and its look,
 * so that a key press in a long flow makes the browser lay out one card.
 * @typedef {{key: string, look?: string, make: () => HTMLElement, inside?: Piece[]}} Piece
 */

/** @type {WeakMap<Element, Piece>} */
const drawn = new WeakMap();

/** @param {Element} parent @param {Piece[]} pieces */
function patch(parent, pieces) {
  const old = new Map([...parent.children].map((child) => [drawn.get(child)?.key, child]));
  const children = pieces.map((piece) => {
    const same = old.get(piece.key), child = same && drawn.get(same)?.look === piece.look ? same : piece.make();
    drawn.set(child, piece);
    if (piece.inside) patch(child, piece.inside);
    return child;
  });
  const staying = new Set(children);
  for (const child of [...parent.children]) if (!staying.has(child)) child.remove();
  children.forEach((child, at) => parent.children[at] === child || parent.insertBefore(child, parent.children[at] ?? null));
}

/** @param {string} className @param {string} id @param {Piece[]} inside @returns {Piece} */
const box = (className, id, inside) => ({ key: `${className} ${id}`, make: () => h("div", className), inside });

/** A card or a branch, whose look depends on its words alone. @param {string} id @param {string} className @param {unknown[]} words @param {() => Child} content @returns {Piece} */
const node = (id, className, words, content, draggable = false) => ({
  key: id, look: JSON.stringify([className, words]),
  make: () => h("div", { className: `ds-node ${className}`, role: "button", tabIndex: -1, draggable, data: { id } }, content(), h("div", "ds-findings")),
});

/** @param {string} id @param {Kind | "request"} kind @param {string} caption @param {string} title @param {string | undefined} text @param {string[]} marks */
const cardNode = (id, kind, caption, title, text, marks, draggable = false) => node(id, `ds-card ds-${kind}`, [caption, title, text, marks], () => [
  h("span", "ds-badge", icon(kind)),
  h("div", "ds-words", caption !== title && h("small", "", caption), h("b", "", h("bdi", "", title)), text && h("p", "", h("bdi", "", text))),
  h("div", "tags", marks.map((mark) => h("span", "tag", mark))),
], draggable);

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
].flatMap((tag) => tag || []);

/** @param {Flow} flow @param {Offer} offer */
export function drawFlow(flow, offer) {
  const values = valuesAt(flow, offer), free = !flow.locked;

  /** The place below a card, or at the top of a branch. @param {string} after @returns {Piece} */
  const gap = (after) => ({ key: `after ${after}`, make: () => h("div", { className: "ds-gap", data: { after } },
    free && h("button", { type: "button", className: "ds-plus", ariaLabel: "Add a step here", title: "Add a step", tabIndex: -1 }, icon("plus"))) });

  /** @param {Card} card @param {Branch} branch @param {number} at */
  const lane = ({ kind }, branch, at) => {
    const title = branchTitle(branch, at), text = kind === "condition" && conditionText(branch, values);
    const head = node(branch.id, `ds-branch ds-${kind}`, [title, text], () => [h("b", "", h("bdi", "", title)), text && h("p", "", h("bdi", "", text))]);
    return box("ds-lane", branch.id, [head, ...(free ? column(branch, branch.id) : [])]);
  };

  /** @param {Card} card */
  const draw = (card) => {
    const { id, kind, branches } = card, title = titleOf(card);
    if (!branches) return cardNode(id, kind, kinds[kind][0], title, summary(card, values, offer), tags(card), free);
    const head = node(id, `ds-split ds-${kind}`, [title], () => [icon(kind), h("b", "", h("bdi", "", title))], free);
    const more = { key: "more", make: () => h("button", { type: "button", className: "ds-more", hidden: !free, tabIndex: -1, data: { for: id } }, icon("plus"), "Branch") };
    return box("ds-block", id, [box("ds-head", id, [head, more]), box("ds-lanes", id, branches.map((branch, at) => lane(card, branch, at)))]);
  };

  /** @param {Column} of @param {string} id @returns {Piece[]} */
  const column = (of, id) => [gap(id), ...(of.cards ?? []).flatMap((card) => [draw(card), gap(card.id)])];

  const request = cardNode(REQUEST, "request", flow.form?.length ? "Request" : "Start", flow.name, flow.form?.map(({ label }) => label).join(", "), []);
  byId("flow").classList.toggle("ds-locked", !free);
  patch(byId("flow"), [request, ...column(flow, REQUEST), { key: "the end", make: () => h("div", { className: "ds-end", hidden: !free }, "Done") }]);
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
    if (id !== selected && node.tabIndex < 0) continue;
    node.ariaCurrent = id === selected && !path ? "true" : null;
    node.tabIndex = id === selected ? 0 : -1;
  }
}
