// The editor of a decision table.

import { adder, all, area, button, byId, fill, group, h, hint, input, labelled, redraw, select, shift, tool } from "./dom.js";
import { address, alarm, api, findPeople, messageOf, root } from "./draft.js";
import { linesOf, typeNames } from "./fields.js";
import { isNumber, newKey } from "./model.js";
import { openDraft, trial } from "./shell.js";

/** @type {import("./draft.js").Draft<Grid>} */
const draft = await openDraft();
const sheet = byId("flow"), panel = byId("panel"), findings = h("div", "ds-findings");
/** The column whose settings are shown, or -1 for the table's. */
let selected = -1;
/** The rows that a sample matched. @type {string[] | null} */
let matched = null;
/** Results that were added here, whose key still follows their label. @type {WeakSet<Value>} */
const fresh = new WeakSet();

const closeTrial = trial(draft, (rows) => {
  matched = rows;
  mark();
});

const columns = () => [...draft.doc.inputs, ...draft.doc.outputs];
const emptyRow = () => ({ cells: columns().map(() => "") });

/** @param {number} row @param {number} column */
const focusCell = (row, column) => all(`[data-row="${row}"][data-column="${column}"]`, sheet)[0]?.focus();

function drawSheet() {
  const { inputs, outputs, rows } = draft.doc, every = columns();
  /** @param {number} at */
  const side = (at) => (at === inputs.length ? "ds-then" : "");
  /** @param {number} at */
  const insertRow = (at) => {
    draft.edit(() => rows.splice(at, 0, emptyRow()));
    focusCell(at, 0);
  };
  /** @param {Grid["rows"][0]} row @param {number} at */
  const drawRow = (row, at) => h("tr", "", h("th", { scope: "row" }, String(at + 1)),
    every.map((column, j) => {
      const cell = input(row.cells[j], draft.typed((text) => (row.cells[j] = text)), { ariaLabel: `Row ${at + 1}, ${column.label}`, placeholder: j < inputs.length ? "any" : "", spellcheck: false });
      Object.assign(cell.dataset, { row: at, column: j });
      if (column.choices?.length || column.type === "yesno") cell.setAttribute("list", `choices-${j}`);
      if (column.type === "user" || column.type === "group") cell.setAttribute("list", `${column.type}s`);
      return h("td", side(j), cell);
    }),
    h("td", "ds-note", input(row.note, draft.typed((note) => (row.note = note)), { ariaLabel: `Row ${at + 1}, note` })),
    h("td", "", h("div", "ds-tools",
      tool("up", "Move the row up", () => draft.edit(() => shift(rows, at, -1)), at === 0),
      tool("plus", "Insert a row above", () => insertRow(at)),
      tool("remove", "Delete the row", () => draft.edit(() => rows.splice(at, 1))))));
  /** @param {string} title @param {Value[]} list @param {string} className */
  const band = (title, list, className) => h("th", { colSpan: list.length, className }, h("div", "ds-row", title, adder("Column", () => addColumn(list))));
  redraw(sheet, h("table", "ds-grid",
    h("thead", "", h("tr", "ds-bands", h("td"), band("If", inputs, ""), band("Then", outputs, "ds-then"), h("td", { colSpan: 2, className: "ds-note" })),
      h("tr", "", h("td"), every.map((column, j) => h("th", side(j), button([h("b", "", column.label || "New column"), h("small", "", typeNames[column.type])], () => choose(j === selected ? -1 : j)))),
        h("th", "ds-note", "Note"), h("td"))),
    h("tbody", "", rows.map(drawRow))),
  h("div", "ds-row ds-under", adder("Add a row", () => insertRow(rows.length)), hint("Or copy cells in a spreadsheet, click a cell here, and paste.")),
  every.map((column, j) => h("datalist", { id: `choices-${j}` }, (column.choices ?? ["yes", "no"]).map((value) => h("option", { value })))));
}

/** @param {Value[]} list */
function addColumn(list) {
  const { inputs, rows } = draft.doc, at = list === inputs ? inputs.length : columns().length;
  const unused = draft.review.fields.find(({ key }) => !inputs.some((other) => other.key === key));
  /** @type {Value} */
  const column = list === inputs ? { ...unused ?? { key: "", label: "", type: "text" } } : { key: newKey("", list.map(({ key }) => key), "result"), label: "", type: "text" };
  fresh.add(column);
  draft.edit(() => {
    list.push(column);
    rows.forEach(({ cells }) => cells.splice(at, 0, ""));
    selected = at;
  });
  all("input, select", panel)[0].focus();
}

/** @param {Value} column */
function columnSettings(column) {
  const { inputs, outputs, rows } = draft.doc, isInput = selected < inputs.length, list = isInput ? inputs : outputs, { fields, reserved } = draft.review;
  const types = Object.entries(typeNames).filter(([type]) => !["longtext", "file", "rows"].includes(type));
  const key = input(column.key, draft.typed((text) => {
    fresh.delete(column);
    column.key = text.trim();
  }), { className: "code" });
  /** @param {string} label */
  const relabel = (label) => {
    column.label = all("thead button b", sheet)[selected].textContent = label;
    if (!isInput && fresh.has(column)) key.value = column.key = newKey(label, [...reserved, ...outputs.filter((other) => other !== column).map((other) => other.key)], "result");
  };
  const remove = () => draft.edit(() => {
    list.splice(list.indexOf(column), 1);
    rows.forEach(({ cells }) => cells.splice(selected, 1));
    selected = -1;
  });
  /** @param {string} chosen */
  const read = (chosen) => Object.assign(column, { choices: undefined }, fields.find((field) => field.key === chosen));
  return [
    h("header", "", h("h2", "grow", isInput ? "Condition column" : "Result column"), tool("remove", "Delete the column", remove, list.length < 2), tool("close", "Close", () => choose(-1))),
    h("div", "ds-stack padded",
      isInput && fields.length > 0 && labelled("Field that it reads", select(column.key, fields.map((field) => [field.key, field.label]), draft.chosen(read))),
      labelled("Label", input(column.label, draft.typed(relabel))),
      labelled("Type", select(column.type, types, draft.chosen((type) => Object.assign(column, { type, choices: undefined })))),
      column.type === "choice" && labelled("Choices", area(column.choices?.join("\n"), draft.typed((text) => (column.choices = linesOf(text))), { rows: 4, placeholder: "One on each line" })),
      labelled("Key", key, isInput ? "The key of the flow’s field." : "Flows read the result by this key, so changing it breaks those that use it."),
      isInput && examples(column)),
  ];
}

/** @param {Value} [column] */
function examples(column) {
  const ordered = [["> 1000", "above 1,000"], ["<= 99,50", "at most 99.50"], ["1000..5000", "from 1,000 to 5,000"]];
  const dates = [["< 2030-01-01", "before that day"], ["2030-06-01..2030-08-31", "in between"]], words = [["IT, Sales", "either of them"], ["!= IT", "anything else"]];
  const shown = !column ? [...ordered, ...words] : isNumber(column) ? ordered : column.type === "date" ? dates : words;
  return group("What a condition can be", h("dl", "facts", [...shown, ["", "empty: anything"]].map(([typed, meaning]) => [h("dt", "", h("code", "", typed)), h("dd", "", meaning)])));
}

function tableSettings() {
  const table = draft.doc, users = draft.review.used_by;
  const policies = [["FIRST", "The first row that fits"], ["UNIQUE", "The only one: rows must not overlap"]];
  return [h("header", "", h("h2", "grow", "Decision table")), h("div", "ds-stack padded",
    labelled("Name", input(table.name, draft.typed((name) => (table.name = name)))),
    labelled("Which row counts", select(table.hitPolicy, policies, draft.chosen((policy) => (table.hitPolicy = policy)))),
    users.length > 0 && group("Used by", users.map(({ key, name }) => h("p", "", h("a", { href: `${root}designer/flows/${encodeURIComponent(key)}` }, name)))),
    examples(), hint("Click a column’s heading to change it."))];
}

function drawPanel() {
  const column = columns()[selected];
  redraw(panel, column ? columnSettings(column) : tableSettings(), findings);
}

/** @param {number} column */
function choose(column) {
  selected = column;
  closeTrial();
  drawPanel();
  mark();
}

/** @param {Finding} finding */
const goTo = ({ rows, column = 0 }) => (rows ? focusCell(rows[0] - 1, Math.max(0, column - 1)) : choose(column - 1));

function mark() {
  const rows = all("tbody tr", sheet);
  for (const cell of all(".ds-marked", sheet)) {
    cell.classList.remove("ds-marked", "bad", "warn");
    cell.removeAttribute("title");
  }
  rows.forEach((row, at) => row.classList.toggle("ds-taken", !!matched?.includes(String(at + 1))));
  all("thead button", sheet).filter((heading) => !heading.matches(".ds-adder")).forEach((heading, at) => (heading.ariaCurrent = at === selected ? "true" : null));
  for (const { rows: numbers = [], column = 0, warning, message } of draft.review.findings) {
    for (const cell of numbers.flatMap((number) => rows[number - 1]?.children[column] ?? [])) {
      cell.classList.add("ds-marked", warning ? "warn" : "bad");
      cell.setAttribute("title", message);
    }
  }
  fill(findings, draft.review.findings.slice(0, 20).map((finding) =>
    button([finding.rows && finding.column && `Row ${finding.rows}: `, finding.message], () => goTo(finding), `ds-finding ${finding.warning ? "warn" : "bad"}`)));
  draft.showStatus();
}

/** @param {EventTarget | null} target */
const placeOf = (target) => (target instanceof HTMLElement && target.dataset.row ? [Number(target.dataset.row), Number(target.dataset.column)] : null);

sheet.addEventListener("keydown", (event) => {
  const place = placeOf(event.target), listed = event.target instanceof HTMLInputElement && event.target.list;
  const by = event.key === "Enter" ? (event.shiftKey ? -1 : 1) : !listed && { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!place || !by || event.isComposing) return;
  event.preventDefault();
  focusCell(place[0] + by, place[1]);
});

sheet.addEventListener("paste", async (event) => {
  const place = placeOf(event.target), text = event.clipboardData?.getData("text/plain") ?? "";
  if (!place || !/[\t\r\n]/.test(text.replace(/[\r\n]+$/, ""))) return;
  event.preventDefault();
  try {
    await draft.flush();
    /** @type {{rows: string[][], headed: boolean}} */
    const { rows, headed } = await api(`${address}/paste`, JSON.stringify({ text }));
    const [top, left] = headed ? [0, 0] : place, width = columns().length, extra = rows.find((cells) => cells.slice(width + 1 - left).some(Boolean));
    if (extra) return alarm(`Nothing was pasted: the cells are ${extra.length} columns wide, and there is room for ${width + 1 - left}, counting the note. Add columns, or paste further left.`);
    draft.edit(() => {
      if (headed) draft.doc.rows = [];
      rows.forEach((cells, i) => {
        const row = (draft.doc.rows[top + i] ??= emptyRow());
        cells.forEach((cell, j) => (left + j < width ? (row.cells[left + j] = cell.replaceAll("\n", " ")) : left + j === width && (row.note = cell)));
      });
    });
  } catch (error) {
    alarm("Nothing was pasted. ", messageOf(error));
  }
});

// A cell for people suggests them from the directory.
const suggestions = [h("datalist", { id: "users" }), h("datalist", { id: "groups" })];
document.body.append(...suggestions);
for (const type of ["focusin", "input"]) {
  sheet.addEventListener(type, async ({ target }) => {
    if (!(target instanceof HTMLInputElement) || !suggestions.some((list) => list === target.list) || !draft.review.offer.directory) return;
    const entries = await findPeople(target.value);
    suggestions.forEach((list, groups) => fill(list, entries.filter((entry) => !!entry.group === !!groups).map(({ id, name }) => h("option", { value: id }, name))));
  });
}

byId("problems").onclick = () => goTo(draft.review.findings[0]);
draft.onchange = (what) => {
  if (what !== "review") closeTrial();
  if (what === "shape") {
    drawSheet();
    drawPanel();
  }
  mark();
};
draft.onchange("shape");
