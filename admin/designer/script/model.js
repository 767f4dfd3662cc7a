// Pure functions on a flow: finding, moving and copying cards, and what they can read.

export const REQUEST = "Request";

/** The kinds of card, with their names and what they are for. @type {Record<Kind, string[]>} */
export const kinds = {
  approval: ["Approval", "People approve, reject or return it"],
  task: ["Task", "Somebody does something, or fills in a form"],
  copy: ["Copy in", "Tell people, and go on at once"],
  condition: ["Condition", "Take one way or another"],
  parallel: ["Parallel branches", "Do several things at once"],
  wait: ["Wait", "For a while, or until a date"],
  table: ["Decision table", "Look up limits or approvers"],
  automatic: ["Automatic step", "Let the system do something"],
  call: ["Sub-process", "Run another process, and wait for it"],
  other: ["Step from the file", ""],
};

/** @param {Card} card */
export const titleOf = (card) => card.name || kinds[card.kind][0];

/** @param {Branch} branch @param {number} at */
export const branchTitle = (branch, at) => branch.name || (branch.otherwise ? "Otherwise" : `Branch ${at + 1}`);

/** Every card, each before those in its branches. @param {Column} column @returns {(Slot & {card: Card})[]} */
export const walk = (column) => (column.cards ?? []).flatMap((card, at) => [{ card, column, at }, ...(card.branches ?? []).flatMap(walk)]);

/** Every place for a card, from top to bottom. @param {Column} column @returns {Slot[]} */
const slots = (column) => [{ column, at: 0 }, ...(column.cards ?? []).flatMap((card, at) => [...(card.branches ?? []).flatMap(slots), { column, at: at + 1 }])];

/** Finds a card, or the card that a branch belongs to. @param {Flow} flow @param {string} id */
export function find(flow, id) {
  const found = walk(flow).find(({ card }) => card.id === id || card.branches?.some((branch) => branch.id === id));
  return found && { ...found, branch: found.card.branches?.find((branch) => branch.id === id) };
}

/** @param {Slot} slot @param {Card} card */
export const insert = ({ column, at }, card) => (column.cards ??= []).splice(at, 0, card);

/** @param {Slot} slot */
export const take = ({ column, at }) => column.cards?.splice(at, 1);

/** Reports whether a slot lies in a card's own branches. @param {Card} card @param {Slot} slot */
export const encloses = (card, slot) => !!card.branches?.flatMap(slots).some(({ column }) => column === slot.column);

/** @param {Slot & {card: Card}} from @param {Slot} to */
export function move(from, to) {
  take(from);
  insert({ column: to.column, at: to.at - Number(to.column === from.column && to.at > from.at) }, from.card);
}

/** Moves a card to the next place up or down, which may be in or out of a branch. @param {Flow} flow @param {Slot & {card: Card}} from @param {number} by */
export function nudge(flow, from, by) {
  take(from);
  const places = slots(flow);
  insert(places[places.findIndex(({ column, at }) => column === from.column && at === from.at) + by] ?? from, from.card);
}

/** @param {string} prefix */
const newId = (prefix) => prefix + crypto.getRandomValues(new Uint32Array(2)).reduce((id, n) => id + n.toString(36), "").slice(0, 8);

/** @param {boolean} conditional @returns {Branch} */
export const newBranch = (conditional) => ({ id: newId("Branch"), ...(conditional && { rules: [{ field: "", op: "=" }] }) });

/** Returns a variable for a label that nothing else has. @param {string} label @param {string[]} taken */
export function newKey(label, taken, fallback = "field") {
  const base = label.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f'’]/g, "").replace(/[^a-z0-9]+/g, "_").slice(0, 30).replace(/^[_0-9]+|_+$/g, "") || fallback;
  let key = base;
  for (let n = 2; taken.some((other) => other.toLowerCase() === key); n++) key = `${base}_${n}`;
  return key;
}

/** @param {Flow} flow */
export const keysOf = (flow) => [...flow.form ?? [], ...walk(flow).flatMap(({ card }) => card.fields ?? [])].map((field) => field.key)
  .concat(walk(flow).flatMap(({ card }) => card.result ?? []));

/** @param {Flow} flow @param {Kind} kind @returns {Card} */
export function newCard(flow, kind) {
  /** @type {Card} */
  const card = { id: newId("Card"), kind, name: kinds[kind][0] };
  if (kind === "condition") card.branches = [newBranch(true), { id: newId("Branch"), otherwise: true }];
  if (kind === "parallel") card.branches = [newBranch(false), newBranch(false)];
  if (kind === "wait") card.for = "P1D";
  if (kind === "table") card.result = newKey("decision", keysOf(flow));
  return card;
}

/** Copies a card with new ids. What it sets gets keys of its own where the flow has them already. @param {Flow} flow @param {Card} original */
export function copyOf(flow, original) {
  const copy = { cards: [structuredClone(original)] }, taken = keysOf(flow);
  /** @param {string} key */
  const free = (key) => {
    const own = taken.includes(key) ? newKey(key, taken) : key;
    taken.push(own);
    rename(copy, key, own);
    return own;
  };
  for (const { card } of walk(copy)) {
    card.like ??= card.id;
    card.id = newId("Card");
    card.branches?.forEach((branch) => (branch.id = newId("Branch")));
    card.fields?.forEach((field) => (field.key = free(field.key)));
    if (card.result) card.result = free(card.result);
  }
  return copy.cards[0];
}

/** @param {Field[]} fields @returns {Value[]} */
const fieldValues = (fields) => fields.flatMap((field) => [field, ...(field.type === "rows" && field.required && field.columns || [])
  .filter((column) => column.required && isNumber(column))
  .map((column) => ({ key: `sum(${field.key}.${column.key})`, label: `Total of ${column.label}`, type: column.type }))]);

/** @param {Value} value */
export const isNumber = (value) => value.type === "number" || value.type === "money";

/** @param {Offer} offer @param {Action} [action] */
export const stepOf = (offer, action) => offer.steps.find((step) => step.handler === action?.handler && step.topic === action?.topic);

/** The values that a card adds, leaving out those of its branches. @param {Card} card @param {Offer} offer @returns {Value[]} */
export function sets(card, offer) {
  const table = offer.tables.find(({ key }) => key === card.table);
  return table?.outputs.map((output) => ({ ...output, key: `${card.result}.${output.key}` })) ?? stepOf(offer, card.action)?.sets ?? fieldValues(card.fields ?? []);
}

/** The values that a card can read; with no card, all of the flow's. @param {Flow} flow @param {Offer} offer @param {Card} [reader] @returns {Value[]} */
export function valuesAt(flow, offer, reader) {
  /** @type {(column: Column) => Card[]} */
  const before = (column) => {
    const cards = column.cards ?? [];
    const at = cards.findIndex((card) => walk({ cards: [card] }).some((inner) => inner.card === reader));
    const earlier = walk({ cards: cards.slice(0, at) }).map(({ card }) => card);
    return at < 0 ? [] : [...earlier, ...(cards[at].branches ?? []).flatMap(before)];
  };
  const cards = reader && !flow.locked ? before(flow) : walk(flow).map(({ card }) => card);
  return [...fieldValues(flow.form ?? []), ...cards.flatMap((card) => sets(card, offer)), { key: "requester", label: "The requester", type: "user" }];
}

/** Matches a variable as a whole word, and not as a field of something else. @param {string} key */
const wordPattern = (key) => new RegExp(`(?<![\\w.])${key.replace(/\W/g, "\\$&")}(?!\\w)`, "g");

/** Says in words what reads a variable. @param {Flow} flow @param {Offer} offer @param {string} key */
export function usesOf(flow, offer, key) {
  /** @param {(string | undefined)[]} texts */
  const reads = (...texts) => texts.some((text) => wordPattern(key).test(text ?? ""));
  return walk(flow).flatMap(({ card }) => {
    const table = offer.tables.find((other) => other.key === card.table), title = `“${titleOf(card)}”`;
    return [
      reads(...(card.people ?? []).filter(({ kind }) => /In|By/.test(kind)).map(({ value }) => value)) && `The people of ${title}`,
      reads(card.until, card.action?.url, card.action?.body, card.undo?.url, card.undo?.body) && title,
      table && reads(...table.inputs.map((input) => input.key)) && `The table “${table.name}”`,
      ...(card.branches ?? []).map((branch, at) => reads(branch.expression, ...(branch.rules ?? []).map(({ field }) => field)) && `The branch “${branchTitle(branch, at)}” of ${title}`),
    ].flatMap((use) => use || []);
  });
}

/** Points all that was picked from a list at a new key. Typed expressions and tables stay as they are. @param {Column} column @param {string} from @param {string} to */
export function rename(column, from, to) {
  /** @param {string} text */
  const swap = (text) => text.replace(wordPattern(from), () => to);
  for (const { card } of walk(column)) {
    if (card.until) card.until = swap(card.until);
    for (const person of card.people ?? []) if (person.kind.endsWith("In")) person.value = swap(person.value ?? "");
    for (const rule of card.branches?.flatMap((branch) => branch.rules ?? []) ?? []) rule.field = swap(rule.field);
  }
}
