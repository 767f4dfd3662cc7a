// The editor of a flow: what is selected, and the commands of mouse and keyboard.

import { drawFlow, markFlow, nodeOf } from "./canvas.js";
import { all, button, byId, fill, findingList, h, icon, redraw, shift, tool } from "./dom.js";
import { copyOf, encloses, find, insert, kinds, move, newCard, nudge, REQUEST, take, walk } from "./model.js";
import { addBranch, branchSettings, cardSettings, requestSettings } from "./panel.js";
import { learn } from "./people.js";
import { openDraft, shortcut, trial } from "./shell.js";

/** @type {import("./draft.js").Draft<Flow>} */
const draft = await openDraft();
const canvas = byId("canvas"), panel = byId("panel"), menu = byId("menu"), findings = h("div", "ds-findings");
let selected = REQUEST, zoom = 1, offered = "";
/** @type {string[] | null} */
let path = null;
/** @type {Card | undefined} */
let clipboard;

const closeTrial = trial(draft, (taken) => {
  path = taken;
  mark();
});

function mark() {
  markFlow(selected, draft.review.findings, path);
  const own = draft.review.findings.filter(({ at }) => (at ?? REQUEST) === selected);
  if (findings.textContent !== own.map(({ message }) => message).join("")) fill(findings, findingList(own));
  draft.showStatus();
}

function drawPanel() {
  const found = find(draft.doc, selected), { card, branch } = found ?? {}, free = !draft.doc.locked;
  /** @type {Child} */
  let tools;
  if (card?.branches && branch) {
    const at = card.branches.indexOf(branch), movable = card.branches.filter(({ otherwise }) => !otherwise).length;
    tools = !branch.otherwise && [tool("left", "Move left (Alt+←)", () => reorder(-1), at === 0), tool("right", "Move right (Alt+→)", () => reorder(1), at >= movable - 1),
      tool("remove", "Delete the branch (Delete)", remove, card.branches.length < 3)];
  } else if (card) {
    tools = [tool("up", "Move up (Alt+↑)", () => step(-1)), tool("down", "Move down (Alt+↓)", () => step(1)), tool("duplicate", "Duplicate (Ctrl+D)", duplicate), tool("remove", "Delete (Delete)", remove)];
  }
  const kind = card?.kind ?? "request";
  redraw(panel, h("header", `ds-${kind}`, h("span", "ds-badge", icon(kind)), h("h2", "grow", branch ? "Branch" : card ? kinds[card.kind][0] : "Request"), free && tools),
    h("div", "ds-stack padded", card && branch ? branchSettings(draft, card, branch) : card ? cardSettings(draft, card) : requestSettings(draft)), findings);
}

/** @param {"text" | "shape" | "review"} what */
function update(what) {
  learn(draft.review.names);
  const before = offered, focused = canvas.contains(document.activeElement);
  offered = JSON.stringify([draft.review.offer, draft.review.names]);
  if (!find(draft.doc, selected)) selected = REQUEST;
  if (what !== "review" || offered !== before) {
    drawFlow(draft.doc, draft.review.offer);
    if (focused) nodeOf(selected)?.focus({ preventScroll: true });
  }
  if (what !== "review") closeTrial();
  if (what === "shape") drawPanel();
  mark();
}

/** @param {string} id */
function choose(id) {
  selected = id;
  closeTrial();
  drawPanel();
  panel.scrollTop = 0;
  mark();
  nodeOf(id)?.focus({ preventScroll: true });
  nodeOf(id)?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/** Changes the shape around the selected card, and then selects the id that the change returns. @param {(found: NonNullable<ReturnType<typeof find>>) => string} change */
function reshape(change) {
  const found = find(draft.doc, selected), inPanel = panel.contains(document.activeElement);
  if (!found || draft.doc.locked) return;
  const before = selected;
  draft.edit(() => (selected = change(found)));
  if (inPanel && selected === before) nodeOf(selected)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  else choose(selected);
}

/** @param {number} by */
function step(by) {
  reshape((found) => {
    if (!found.branch) nudge(draft.doc, found, by);
    return selected;
  });
}

/** @param {number} by */
function reorder(by) {
  reshape(({ card: { branches = [] }, branch }) => {
    const at = branch ? branches.indexOf(branch) : -1, other = branches[at + by];
    if (branch && other && !branch.otherwise && !other.otherwise) shift(branches, at, by);
    return selected;
  });
}

function remove() {
  reshape((found) => {
    const { card: { id, branches = [] }, branch, column, at } = found;
    if (branch && (branch.otherwise || branches.length < 3)) return selected;
    if (branch) {
      branches.splice(branches.indexOf(branch), 1);
      return id;
    }
    take(found);
    return (column.cards?.[at] ?? column.cards?.[at - 1])?.id ?? ("id" in column ? String(column.id) : REQUEST);
  });
}

/** @param {Slot} slot @param {Card} card */
function add(slot, card) {
  draft.edit(() => insert(slot, card));
  choose(card.branches && card.kind === "condition" && !card.like ? card.branches[0].id : card.id);
}

/** The place below a card, or at the top of a branch. @returns {Slot} */
function below(id = selected) {
  const found = find(draft.doc, id);
  return found && !found.branch ? { column: found.column, at: found.at + 1 } : { column: found?.branch ?? draft.doc, at: 0 };
}

/** The selected card, unless a branch or the request is selected. */
function selectedCard() {
  const found = find(draft.doc, selected);
  return found?.branch || draft.doc.locked ? undefined : found?.card;
}

function duplicate() {
  const card = selectedCard();
  if (card) add(below(), copyOf(draft.doc, card));
}

/** A card that was cut keeps its id, so that it counts as moved. @param {Slot} slot */
function paste(slot) {
  if (!clipboard) return;
  const present = walk({ cards: [clipboard] }).some(({ card }) => find(draft.doc, card.id));
  add(slot, present ? copyOf(draft.doc, clipboard) : structuredClone(clipboard));
}

/** @param {Slot} slot @param {Element} anchor */
function openMenu(slot, anchor) {
  /** @param {Kind} kind @param {string} title @param {string} text @param {() => void} act */
  const item = (kind, title, text, act) => button([h("span", "ds-badge", icon(kind)), h("span", "ds-words", h("b", "", title), h("small", "", text))], () => {
    menu.hidePopover();
    act();
  }, `ds-${kind}`);
  /** @param {Kind} kind */
  const offer = (kind) => item(kind, kinds[kind][0], kinds[kind][1], () => add(slot, newCard(draft.doc, kind)));
  /** @type {Kind[]} */
  const usual = ["approval", "task", "copy", "condition", "parallel", "wait", "table", "automatic"];
  fill(menu, usual.map(offer), clipboard && item("other", "Paste", clipboard.name ?? "", () => paste(slot)),
    draft.review.offer.processes.length > 0 && h("details", "", h("summary", "", "Advanced"), offer("call")));
  menu.showPopover();
  const box = anchor.getBoundingClientRect();
  menu.style.left = `${Math.max(8, Math.min(box.right + 8, innerWidth - menu.offsetWidth - 8))}px`;
  menu.style.top = `${Math.max(8, Math.min(box.top - 16, innerHeight - menu.offsetHeight - 70))}px`;
  all("button", menu)[0].focus();
}

menu.addEventListener("keydown", (event) => {
  const items = all(":scope > button", menu), by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -2, ArrowDown: 2 }[event.key];
  if (!by) return;
  event.preventDefault();
  items[items.findIndex((item) => item === event.target) + by]?.focus();
});

/** @param {Event} event @param {string} selector */
const hit = ({ target }, selector) => /** @type {HTMLElement | null} */ (target instanceof Element ? target.closest(selector) : null);

canvas.addEventListener("click", (event) => {
  const plus = hit(event, ".ds-plus"), slot = plus && below(plus.parentElement?.dataset.after);
  const id = hit(event, "[data-id]")?.dataset.id, split = find(draft.doc, hit(event, ".ds-more")?.dataset.for ?? "");
  if (plus && slot) openMenu(slot, plus);
  if (split) draft.edit(() => (selected = addBranch(split.card).id));
  if (id || split) choose(id ?? selected);
});

canvas.addEventListener("keydown", (event) => {
  const ids = all("[data-id]", canvas).map((node) => node.dataset.id ?? ""), found = find(draft.doc, selected), free = !draft.doc.locked;
  const copy = () => (clipboard = structuredClone(selectedCard()) ?? clipboard);
  /** @param {number} by */
  const vertical = (by) => (event.altKey ? step(by) : choose(ids[ids.indexOf(selected) + by] ?? selected));
  /** @param {number} by */
  const sideways = (by) => {
    const branches = found?.card.branches ?? [];
    if (event.altKey) reorder(by);
    else if (found?.branch) choose(branches[branches.indexOf(found.branch) + by]?.id ?? selected);
  };
  const open = () => free && openMenu(below(), nodeOf(selected) ?? canvas);
  /** @type {Record<string, () => unknown>} */
  const commands = {
    ArrowUp: () => vertical(-1), ArrowDown: () => vertical(1), ArrowLeft: () => sideways(-1), ArrowRight: () => sideways(1),
    Enter: () => all("input", panel)[0]?.focus(), Delete: remove, Backspace: remove, "+": open, Insert: open,
    "ctrl c": copy, "ctrl x": () => selectedCard() && copy() && remove(), "ctrl v": () => free && paste(below()), "ctrl d": duplicate,
  };
  const command = commands[shortcut(event) ? `ctrl ${shortcut(event)}` : event.key];
  if (!command) return;
  event.preventDefault();
  command();
});
panel.addEventListener("keydown", (event) => event.key === "Escape" && !event.defaultPrevented && nodeOf(selected)?.focus());

/** @type {ReturnType<typeof find>} */
let dragged;
/** @param {Event} event */
function dropTarget(event) {
  const gap = hit(event, ".ds-gap"), slot = gap && below(gap.dataset.after);
  return gap && slot && dragged && !encloses(dragged.card, slot) ? { gap, slot, from: dragged } : null;
}
canvas.addEventListener("dragstart", (event) => {
  dragged = find(draft.doc, hit(event, "[data-id]")?.dataset.id ?? "");
  event.dataTransfer?.setData("text/plain", dragged?.card.name ?? "");
  canvas.classList.toggle("ds-dragging", !!dragged);
});
canvas.addEventListener("dragover", (event) => {
  const target = dropTarget(event);
  all(".ds-over", canvas).forEach((gap) => gap.classList.remove("ds-over"));
  target?.gap.classList.add("ds-over");
  if (target) event.preventDefault();
});
for (const type of ["drop", "dragend"]) {
  canvas.addEventListener(type, (event) => {
    const target = type === "drop" && dropTarget(event);
    dragged = undefined;
    all(".ds-dragging, .ds-over").forEach((element) => element.classList.remove("ds-dragging", "ds-over"));
    if (!target) return;
    event.preventDefault();
    draft.edit(() => move(target.from, target.slot));
    choose(target.from.card.id);
  });
}

/** @param {number} to */
function zoomTo(to) {
  byId("flow").style.zoom = String((zoom = Math.min(1.25, Math.max(0.25, to))));
  nodeOf(selected)?.scrollIntoView({ block: "center", inline: "center" });
}

function fit() {
  const { width, height } = byId("flow").getBoundingClientRect();
  zoomTo(zoom < 1 ? 1 : Math.min(1, zoom * canvas.clientWidth / width, zoom * canvas.clientHeight / height));
}

byId("problems").onclick = () => {
  const ids = [...new Set(draft.review.findings.map(({ at }) => at ?? REQUEST))];
  choose(ids[(ids.indexOf(selected) + 1) % ids.length]);
};
fill(byId("zoom"), tool("minus", "Zoom out", () => zoomTo(zoom - 0.125)), tool("fit", "Show all, or the real size", fit), tool("plus", "Zoom in", () => zoomTo(zoom + 0.125)));
draft.onchange = update;
update("shape");
nodeOf(REQUEST)?.scrollIntoView({ block: "nearest", inline: "center" });
