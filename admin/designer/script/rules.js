// The condition of a branch: picked as field, comparison and value, or typed as an expression.

import { adder, area, button, h, hint, input, labelled, select, tool } from "./dom.js";
import { isNumber } from "./model.js";
import { peoplePicker, personText } from "./people.js";

const filled = [["filled", "is filled in"], ["empty", "is empty"]], equal = [["=", "is"], ["!=", "is not"]];

/** The comparisons that make sense for a value. @param {Value} [value] */
function comparisons(value) {
  if (!value || isNumber(value)) return [[">", "is above"], [">=", "is at least"], ["<", "is below"], ["<=", "is at most"], ...equal, ...filled];
  if (value.type === "date") return [["<", "is before"], [">", "is after"], ["<=", "is on or before"], [">=", "is on or after"], ...equal, ...filled];
  if (value.type === "yesno") return equal;
  if (value.type === "file" || value.type === "rows") return filled;
  return [...equal, ...(value.type.endsWith("text") ? [["contains", "contains"]] : []), ...filled];
}

const yesNo = [["true", "Yes"], ["false", "No"]];
const needsValue = (/** @type {Rule} */ rule) => !filled.some(([op]) => op === rule.op);

/** Says when a branch is taken. @param {Branch} branch @param {Value[]} values */
export function conditionText(branch, values) {
  if (branch.otherwise) return "When no other branch fits";
  return branch.expression || (branch.rules ?? []).filter(({ field }) => field).map((rule) => {
    const value = values.find(({ key }) => key === rule.field), typed = rule.value ?? "";
    const constant = value?.type === "user" ? personText({ kind: "user", value: typed }, []) : rule.as === "yesno" ? yesNo.find(([key]) => key === typed)?.[1] : typed;
    return `${value?.label ?? rule.field} ${comparisons(value).find(([op]) => op === rule.op)?.[1] ?? rule.op} ${needsValue(rule) ? constant || "…" : ""}`.trim();
  }).join(branch.any ? ", or " : ", and ") || "Choose a condition";
}

/** @param {import("./draft.js").Draft<Flow>} draft @param {Branch} branch @param {Value[]} values */
export function conditionEditor(draft, branch, values) {
  if (branch.expression !== undefined) {
    return [
      labelled("Expression", area(branch.expression, draft.typed((text) => (branch.expression = text)), { className: "code", rows: 4, spellcheck: false, placeholder: '= amount > 1000 and kind = "Travel"' })),
      hint("Begin with = for FEEL, or write ${…}. It can read: ", values.map(({ key, label }) => [h("code", { title: label }, key), " "])),
      button("Pick from lists instead", () => draft.edit(() => delete branch.expression), "ds-link"),
    ];
  }
  const rules = branch.rules ?? [];
  return [
    rules.length > 1 && select(branch.any ? "any" : "all", [["all", "All of these are true"], ["any", "Any of these is true"]], draft.chosen((how) => (branch.any = how === "any")), "How the conditions combine"),
    rules.map((rule, at) => h("div", "ds-rule", ruleControls(draft, rule, values), tool("close", "Remove this condition", () => draft.edit(() => rules.splice(at, 1))))),
    h("div", "ds-row", adder("Add a condition", () => draft.edit(() => (branch.rules = [...rules, { field: "", op: "=" }]))),
      button("Write an expression", () => draft.edit(() => Object.assign(branch, { expression: "", rules: [] })), "ds-link")),
  ];
}

/** @param {import("./draft.js").Draft<Flow>} draft @param {Rule} rule @param {Value[]} values */
function ruleControls(draft, rule, values) {
  const value = values.find(({ key }) => key === rule.field);
  /** @param {Value} [of] */
  const retype = (of) => of && (rule.as = isNumber(of) ? "number" : of.type === "yesno" ? "yesno" : "text");
  /** @param {string} key */
  const pick = (key) => {
    const picked = values.find((other) => other.key === key);
    Object.assign(rule, { field: key, op: comparisons(picked)[0][0], value: picked?.type === "yesno" ? "true" : "" });
    retype(picked);
  };
  /** @param {string} text */
  const set = (text) => {
    rule.value = text;
    retype(value);
  };
  /** @param {string} op */
  const compare = (op) => {
    rule.op = op;
    retype(value);
  };
  const constant = () => {
    const options = value?.type === "yesno" ? yesNo : value?.type === "choice" && value.choices?.map((choice) => [choice, choice]);
    if (options) return select(rule.value, options, draft.chosen(set), "Value");
    if (value?.type !== "user") return input(rule.value, draft.typed(set), { type: value?.type === "date" ? "date" : "text", ariaLabel: "Value", placeholder: "Value" });
    return peoplePicker(draft, rule.value ? [{ kind: "user", value: rule.value }] : [], (people) => set(people.findLast(({ kind }) => kind === "user")?.value ?? ""), { label: "Person" });
  };
  return [
    select(rule.field, values.map(({ key, label }) => [key, label]), draft.chosen(pick), "Field"),
    rule.field && select(rule.op, comparisons(value), draft.chosen(compare), "Comparison"),
    rule.field && needsValue(rule) && constant(),
  ];
}
