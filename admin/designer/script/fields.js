// Building a form from fields.

import { adder, all, area, ask, button, byId, fold, group, h, hint, input, labelled, select, shift, tick, tool, unfolded } from "./dom.js";
import { keysOf, newKey, rename, usesOf } from "./model.js";

/** @type {Record<FieldType, string>} */
export const typeNames = {
  text: "Text", longtext: "Long text", number: "Number", money: "Money", date: "Date", choice: "Choice", yesno: "Yes or no",
  user: "Person", group: "Group", file: "File", rows: "Repeating rows",
};

/** Fields that were added here and whose key still follows their label. @type {WeakSet<Field>} */
const fresh = new WeakSet();

/** The lines of a box. @param {string} text */
export const linesOf = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

/** @param {string[]} uses */
const useList = (uses) => h("ul", "ds-uses", uses.map((use) => h("li", "", use)));

/**
 * @param {import("./draft.js").Draft<Flow>} draft
 * @param {Field[] | undefined} current
 * @param {(fields: Field[]) => void} set
 * @param {Field} [parent] the repeating rows that these are the columns of
 * @returns {Child}
 */
export function fieldsEditor(draft, current, set, parent) {
  const fields = current ?? [];
  /** @param {Field} [self] */
  const taken = (self) => [...draft.review.reserved, ...(parent ? fields.map(({ key }) => key) : keysOf(draft.doc)).filter((key) => key !== self?.key)];
  const add = () => {
    /** @type {Field} */
    const field = { key: newKey("", taken()), label: "", type: "text", required: true };
    fresh.add(field);
    fields.forEach((other) => unfolded.delete(other));
    unfolded.add(field);
    draft.edit(() => set([...fields, field]));
    all("input[name=label]", byId("panel")).find((control) => control instanceof HTMLInputElement && !control.value)?.focus();
  };
  return h("div", "ds-fields", fields.map((_, at) => fieldEditor(draft, fields, at, taken, parent)), adder(parent ? "Add a column" : "Add a field", add));
}

/** @param {import("./draft.js").Draft<Flow>} draft @param {Field[]} fields @param {number} at @param {(self: Field) => string[]} taken @param {Field} [parent] */
function fieldEditor(draft, fields, at, taken, parent) {
  const field = fields[at], pathOf = (/** @type {string} */ key) => (parent ? `${parent.key}.${key}` : key);
  const uses = usesOf(draft.doc, draft.review.offer, pathOf(field.key));
  const title = h("b", "grow", field.label || "New field"), key = input(field.key, () => {}, { className: "code", ariaLabel: "Key", spellcheck: false });

  /** @param {string} label */
  const relabel = (label) => {
    title.textContent = field.label = label;
    if (fresh.has(field) && !uses.length) key.value = field.key = newKey(label, taken(field));
  };
  const rekey = async () => {
    const to = key.value.trim();
    if (!to || to === field.key) return;
    if (taken(field).includes(to)) return void ask(`The key “${to}” is taken`, hint("Choose another."), "OK");
    const note = hint("Conditions and people that were picked from a list will follow. Tables, typed expressions and the service’s own code will not.");
    if (uses.length && !await ask(`Change the key of “${field.label}”?`, [h("p", "", "It is used by:"), useList(uses), note], "Change the key")) return;
    fresh.delete(field);
    draft.edit(() => {
      rename(draft.doc, pathOf(field.key), pathOf(to));
      field.key = to;
    });
  };
  const remove = async () => {
    const warning = [h("p", "", "These use it, and will have to be changed:"), useList(uses)];
    if (!uses.length || await ask(`Remove “${field.label}”?`, warning, "Remove")) draft.edit(() => fields.splice(at, 1));
  };
  /** @param {string} type */
  const retype = (type) => {
    const currency = [...draft.doc.form ?? [], ...fields].find((other) => other.currency)?.currency ?? "EUR";
    Object.assign(field, { type, currency: type === "money" ? currency : undefined, choices: undefined, columns: undefined });
  };
  const types = Object.entries(typeNames).filter(([type]) => type !== "group" && !(parent && (type === "rows" || type === "file")));

  return fold(field, [title, h("small", "", typeNames[field.type], !field.required && field.type !== "yesno" && ", optional")],
    labelled("Label", input(field.label, draft.typed(relabel), { name: "label" })),
    h("div", "ds-pair", labelled("Type", select(field.type, types, draft.chosen(retype))),
      field.type === "money" && labelled("Currency", input(field.currency, draft.typed((code) => (field.currency = code.trim().toUpperCase())), { maxLength: 3 }))),
    field.type === "choice" && labelled("Choices", area(field.choices?.join("\n"), draft.typed((text) => (field.choices = linesOf(text))), { rows: 4, placeholder: "One on each line" })),
    field.type === "rows" && group("Columns", fieldsEditor(draft, field.columns, (columns) => (field.columns = columns), field)),
    field.type !== "yesno" && tick("Must be filled in", field.required, draft.chosen((on) => (field.required = on))),
    labelled("Help", input(field.help, draft.typed((help) => (field.help = help)), { placeholder: "Shown under the field" })),
    uses.length > 0 && h("div", "ds-hint", "Used by:", useList(uses)),
    fold(`key ${pathOf(field.key)}`, "Key", h("div", "ds-row", key, button("Change", rekey)), hint("The field’s name in tables, expressions and code.")),
    h("div", "ds-tools",
      tool("up", "Move up", () => draft.edit(() => shift(fields, at, -1)), at === 0),
      tool("down", "Move down", () => draft.edit(() => shift(fields, at, 1)), at === fields.length - 1),
      tool("remove", "Remove the field", remove)));
}
