// The settings of the request, of a card and of a branch.

import { adder, area, button, fold, group, h, hint, input, labelled, select, span, tick } from "./dom.js";
import { alarm, api, messageOf, root } from "./draft.js";
import { fieldsEditor } from "./fields.js";
import { newBranch, sets, stepOf, usesOf, valuesAt } from "./model.js";
import { managerSettings, peoplePicker } from "./people.js";
import { conditionEditor } from "./rules.js";

/** @typedef {import("./draft.js").Draft<Flow>} FlowDraft */

/** @param {FlowDraft} draft */
export function requestSettings(draft) {
  const flow = draft.doc, filed = !!flow.form?.length || !draft.stored.imported;
  return [
    labelled("Name", input(flow.name, draft.typed((name) => (flow.name = name)), { name: "name" })),
    labelled("Description", area(flow.description, draft.typed((text) => (flow.description = text)), { placeholder: "Shown under “New request”" })),
    (filed || !flow.locked) && group("What the requester fills in", fieldsEditor(draft, flow.form, (form) => Object.assign(flow, { form, prefix: flow.prefix || "REQ" })),
      !filed && hint("The service starts this process. With a form, employees can start it too.")),
    filed && [
      group("Who may file it", peoplePicker(draft, flow.starters, (people) => (flow.starters = people), { label: "Who may file it" }), !flow.starters?.length && hint("Everybody.")),
      labelled("Request numbers begin with", input(flow.prefix, draft.typed((prefix) => (flow.prefix = prefix.trim())), { maxLength: 10 })),
    ],
  ];
}

/** @param {FlowDraft} draft @param {Card} card @param {Branch} branch */
export function branchSettings(draft, card, branch) {
  return [
    labelled("Name", input(branch.name, draft.typed((name) => (branch.name = name)), { name: "name" })),
    card.kind === "condition" && (branch.otherwise ? hint("This branch is taken when no other fits, so that no request gets stuck.") : [
      group("Take this branch when", h("div", "ds-stack", conditionEditor(draft, branch, valuesAt(draft.doc, draft.review.offer, card)))),
      hint("Branches are tried from left to right, and the first that fits is taken."),
    ]),
  ];
}

/** Adds a branch before "Otherwise". @param {Card} card */
export function addBranch(card) {
  const branches = card.branches ?? [], branch = newBranch(card.kind === "condition");
  branches.splice(branches.length - Number(!!branches.at(-1)?.otherwise), 0, branch);
  return branch;
}

/** @param {FlowDraft} draft @param {Card} card */
export function cardSettings(draft, card) {
  const values = valuesAt(draft.doc, draft.review.offer, card), free = !draft.doc.locked;
  const deadline = free && span("Deadline", card.deadline, draft.typed((iso) => (card.deadline = iso)), "If this step takes longer, the request is rejected.");
  const note = labelled("Note for designers", area(card.note, draft.typed((text) => (card.note = text))));
  const branching = () => [
    hint(card.kind === "condition" ? "A request takes the first branch that fits. Click a branch to say when." : "All branches run at once, and the flow goes on when all are done."),
    free && adder("Add a branch", () => draft.edit(() => addBranch(card))),
  ];
  /** The main settings of each kind, and its advanced ones. @type {Record<Kind, () => Child[]>} */
  const parts = {
    approval: () => [taskSettings(draft, card, values), [tick("Requesters may approve their own requests", card.self, draft.chosen((on) => (card.self = on))), deadline]],
    task: () => [taskSettings(draft, card, values), deadline],
    copy: () => [[whoSettings(draft, card, values, "Who gets a copy"), hint("They find it under “Copied in”, among their tasks. The request does not wait for them.")]],
    condition: () => [branching()],
    parallel: () => [branching(), !draft.stored.imported && deadline],
    wait: () => [waitSettings(draft, card, values)],
    table: () => [tableSettings(draft, card), resultKey(draft, card, "Key of the table’s results")],
    automatic: () => [actionEditor(draft, "What it does", card.action, (action) => (card.action = action), values), [
      card.action?.method && resultKey(draft, card, "Keep the answer under the key"),
      labelled("Attempts", input(String(card.attempts || ""), draft.typed((text) => (card.attempts = Math.trunc(Number(text)) || 0)), { type: "number", min: "1", max: "100", placeholder: "The service’s default" }),
        "After the last one, the request waits for support staff."),
      free && actionEditor(draft, "If the request is rejected or withdrawn later, undo it with", card.undo, (action) => (card.undo = action), values, true),
      tick("Nothing before this step can be undone once it has run", card.final, draft.chosen((on) => (card.final = on))), deadline,
    ]],
    call: () => [labelled("Process", select(card.process, draft.review.offer.processes.map(({ key, name }) => [key, name]), draft.chosen((key) => (card.process = key))),
      "It gets the request’s answers. If it is rejected, so is this request."), deadline],
    other: () => [hint(`This is the file’s own ${card.element}. The designer keeps it as it is, and changes only its name.`)],
  };
  const [main, advanced] = parts[card.kind]();
  return [labelled("Name", input(card.name, draft.typed((name) => (card.name = name)), { name: "name" })), main, fold("advanced", "Advanced", advanced, note)];
}

/** @param {FlowDraft} draft @param {Card} card @param {Value[]} values @param {string} label */
function whoSettings(draft, card, values, label) {
  const manager = card.people?.find(({ kind }) => kind === "manager");
  return group(label, peoplePicker(draft, card.people, (people) => (card.people = people), { values, label, ordered: card.mode === "turn" }),
    manager && fold("manager", "About the manager", managerSettings(draft, manager)));
}

/** @param {FlowDraft} draft @param {Card} card @param {Value[]} values */
function taskSettings(draft, card, values) {
  const modes = [["", "Any one of them"], ["all", "All of them, at once"], ["turn", "All of them, in turn"], ["some", "A number of them"]];
  const fields = fieldsEditor(draft, card.fields, (list) => (card.fields = list));
  /** @param {string} mode */
  const setMode = (mode) => Object.assign(card, { mode, need: mode === "some" ? 2 : 0 });
  return [
    whoSettings(draft, card, values, card.kind === "approval" ? "Who approves" : "Who does it"),
    h("div", "ds-pair", labelled("How many must answer", select(card.mode, modes, draft.chosen(setMode))),
      card.mode === "some" && labelled("Number", input(String(card.need ?? ""), draft.typed((text) => (card.need = Math.trunc(Number(text)) || 0)), { type: "number", min: "1" }))),
    (card.mode === "all" || card.mode === "turn") && card.people?.some(({ kind }) => kind.startsWith("group")) && hint("One member answers for each group."),
    card.kind === "task" ? group("What they fill in", fields) : fold("form", ["Fields for the approver", h("small", "", String(card.fields?.length || ""))], fields),
    fold("time", "Due date, reminders and escalation",
      span("Due after", card.due, draft.typed((iso) => (card.due = iso))),
      span("Remind every", card.remind, draft.typed((iso) => (card.remind = iso))),
      span("Escalate after", card.escalateAfter, draft.typed((iso) => (card.escalateAfter = iso))),
      group("Escalate to", peoplePicker(draft, card.escalateTo, (people) => (card.escalateTo = people), { label: "Escalate to" }), hint("They can then answer too."))),
  ];
}

/** @param {FlowDraft} draft @param {Card} card @param {Value[]} values */
function waitSettings(draft, card, values) {
  const dates = values.filter(({ type }) => type === "date").map(({ key, label }) => [key, `Until “${label}”`]);
  return [
    labelled("Wait", select(card.until, [["", "For a length of time"], ...dates], draft.chosen((until) => Object.assign(card, { until, for: until ? "" : "P1D" })))),
    card.until ? hint("The wait ends as that day begins, in UTC.") : span("For", card.for, draft.typed((iso) => (card.for = iso))),
  ];
}

/** @param {FlowDraft} draft @param {Card} card */
function tableSettings(draft, card) {
  const { offer } = draft.review, table = offer.tables.find(({ key }) => key === card.table);
  const create = async () => {
    try {
      /** @type {Named} */
      const { key } = await api("designer/tables", JSON.stringify({ name: card.name || "New table", flow: draft.doc.key }));
      draft.edit(() => (card.table = key));
      if (await draft.flush()) location.assign(`${root}designer/tables/${encodeURIComponent(key)}`);
    } catch (error) {
      alarm(messageOf(error));
    }
  };
  const list = (/** @type {Value[]} */ values) => values.map(({ label }) => label).join(", ");
  return [
    labelled("Table", select(card.table, offer.tables.map(({ key, name }) => [key, name]), draft.chosen((key) => (card.table = key)))),
    table && h("dl", "facts", h("dt", "", "Reads"), h("dd", "", list(table.inputs)), h("dt", "", "Gives"), h("dd", "", list(sets(card, offer)))),
    h("div", "ds-row", table && h("a", { className: "button", href: `${root}designer/tables/${encodeURIComponent(table.key)}` }, "Open the table"), button("New table", create)),
    hint("The cards below can use its results in conditions, and as approvers. A table is published by itself, so its limits change without a new version of the flow."),
  ];
}

/** @param {FlowDraft} draft @param {Card} card @param {string} label */
function resultKey(draft, card, label) {
  const uses = card.result ? usesOf(draft.doc, draft.review.offer, card.result) : [];
  return labelled(label, input(card.result, draft.typed((key) => (card.result = key.trim())), { className: "code" }), uses.length > 0 && `Used by: ${uses.join("; ")}.`);
}

/** @param {FlowDraft} draft @param {string} label @param {Action | undefined} action @param {(action: Action) => void} set @param {Value[]} values */
function actionEditor(draft, label, action, set, values, optional = false) {
  const { offer } = draft.review, step = stepOf(offer, action);
  /** @type {[string, string, Action][]} */
  const choices = offer.steps.map(({ title, handler, inTx, topic }, at) => [`step ${at}`, title, { handler, inTx, topic }]);
  if (offer.hosts.length) choices.push(["http", "Call another system (HTTP)", { method: "POST", url: `${offer.hosts[0]}/` }]);
  if (optional) choices.unshift(["", "Nothing", {}]);
  const current = action?.method ? "http" : step ? `step ${offer.steps.indexOf(step)}` : action?.handler ?? action?.topic;
  return [
    labelled(label, select(current, choices.map(([key, title]) => [key, title]), draft.chosen((chosen) => set(choices.find(([key]) => key === chosen)?.[2] ?? {}))),
      !choices.length && "The service offers no automatic steps."),
    action?.method && [
      labelled("Method", select(action.method, ["GET", "POST", "PUT", "PATCH", "DELETE"].map((method) => [method, method]), draft.chosen((method) => (action.method = method)))),
      labelled("Address", input(action.url, draft.typed((url) => (action.url = url)), { className: "code" }), `On ${offer.hosts.join(" or ")}.`),
      labelled("Body", area(action.body, draft.typed((body) => (action.body = body)), { className: "code", rows: 4, placeholder: '{"item": "${item}"}' })),
      hint("Both can hold: ", values.filter(({ key }) => !key.includes("(")).map(({ key }) => [h("code", "", `\${${key}}`), " "])),
    ],
  ];
}
