// Choosing people and groups.

import { all, button, fill, h, input, labelled, select, shift, tool } from "./dom.js";
import { findPeople } from "./draft.js";

/** The names of users and groups that have been seen. @type {Map<string, string>} */
const names = new Map();

/** @param {Entry[]} entries */
export function learn(entries) {
  for (const { id, name, group } of entries) names.set(`${group ? "group" : "user"} ${id}`, name || id);
}

/** @param {Person} person @param {Value[]} values @returns {string} */
export function personText({ kind, value = "", level = 1 }, values) {
  if (kind === "manager") return level > 2 ? `The manager ${level} levels up` : `The requester’s manager${level === 2 ? "’s manager" : ""}`;
  if (!kind.endsWith("In")) return names.get(`${kind} ${value}`) ?? value;
  return value === "requester" ? "The requester" : `As in “${values.find(({ key }) => key === value)?.label ?? value}”`;
}

/**
 * A list of people, with a box to search for more.
 * @param {import("./draft.js").Draft<Flow>} draft
 * @param {Person[] | undefined} chosen
 * @param {(people: Person[]) => void} set
 * @param {{values?: Value[], ordered?: boolean, label: string}} options with values, people can also be computed
 */
export function peoplePicker(draft, chosen, set, { values, ordered, label }) {
  const people = chosen ?? [], { directory } = draft.review.offer;
  const isGroup = (/** @type {Person} */ person) => Number(person.kind.startsWith("group"));
  /** @param {() => unknown} change */
  const edit = (change) => draft.edit(() => {
    change();
    set(people.sort((a, b) => isGroup(a) - isGroup(b))); // the order in which a task asks them
  });
  /** @type {Person[]} */
  const computed = values ? [
    ...(directory ? [1, 2] : []).map((level) => /** @type {Person} */ ({ kind: "manager", level })),
    ...values.filter(({ type }) => type === "user" || type === "group").map(({ key, type }) => /** @type {Person} */ ({ kind: `${type}In`, value: key })),
  ] : [];

  const offers = h("div", { className: "ds-offers", hidden: true, onmousedown: (event) => event.preventDefault() });
  const search = input("", suggest, { placeholder: directory ? "Add a person or a group…" : "Add by the name they sign in with…", ariaLabel: label });
  let latest = 0;

  async function suggest() {
    const text = search.value.trim(), own = ++latest;
    /** @type {Entry[]} */
    let entries = text ? [{ id: text }, { id: text, group: true }] : [];
    if (directory) entries = await findPeople(text);
    if (own !== latest) return;
    learn(entries);
    /** @param {Person} person @param {string} detail */
    const offer = (person, detail) => !people.some((other) => other.kind === person.kind && other.level === person.level && (other.level || other.value === person.value)) &&
      button([h("span", "", personText(person, values ?? [])), h("small", "", detail)], () => {
        search.focus();
        edit(() => people.push(person));
      });
    const found = [
      ...computed.filter((person) => personText(person, values ?? []).toLowerCase().includes(text.toLowerCase())).map((person) => offer(person, "")),
      ...entries.map(({ id, group, detail }) => offer({ kind: group ? "group" : "user", value: id }, group ? "Group" : detail || "Person")),
    ].filter(Boolean);
    fill(offers, found.length ? found : h("p", "ds-hint", text ? "Nobody has that name." : "Type a name."));
    offers.hidden = document.activeElement !== search;
    offers.scrollIntoView({ block: "nearest" });
  }

  search.onclick = suggest;
  const box = h("div", { className: "ds-picker", onkeydown: (event) => {
    const stops = [search, ...all("button", offers)], at = stops.findIndex((stop) => stop === event.target);
    if (event.isComposing) return;
    if (offers.hidden && (event.key === "Enter" || event.key === "ArrowDown")) suggest();
    else if (event.key === "Enter" && at > 0) stops[at].click();
    // What is on show may be for fewer letters than have been typed.
    else if (event.key === "Enter") suggest().then(() => search.value.trim() && all("button", offers)[0]?.click());
    else if (event.key === "ArrowDown" || event.key === "ArrowUp") stops[at + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
    else if (event.key === "Escape" && !offers.hidden) offers.hidden = true;
    else return;
    event.preventDefault();
  } }, search, offers);
  box.addEventListener("focusout", ({ relatedTarget }) => (offers.hidden ||= !(relatedTarget instanceof Node && box.contains(relatedTarget))));

  return h("div", "ds-people", people.map((person, at) => h("div", "ds-person",
    h("span", "ds-avatar", ordered ? String(at + 1) : [...personText(person, values ?? []).replace(/^The requester’s |^As in “/, "")][0]?.toUpperCase()),
    h("span", "grow", h("bdi", "", personText(person, values ?? [])), isGroup(person) && h("small", "", " group")),
    ordered && at > 0 && tool("up", "Ask earlier", () => edit(() => shift(people, at, -1))),
    tool("close", "Remove", () => edit(() => people.splice(at, 1))))), box);
}

/** The settings of an entry for a manager. @param {import("./draft.js").Draft<Flow>} draft @param {Person} manager */
export function managerSettings(draft, manager) {
  const levels = [1, 2, 3, 4, 5].map((level) => [String(level), personText({ kind: "manager", level }, [])]);
  /** @param {Person[]} people */
  const set = (people) => (manager.value = people.findLast(({ kind }) => kind === "user")?.value);
  return [
    labelled("Which manager", select(String(manager.level), levels, draft.chosen((level) => (manager.level = Number(level)))), "If there are fewer levels, the highest is asked."),
    h("div", "", h("b", "ds-caption", "For a requester with no manager, ask"),
      peoplePicker(draft, manager.value ? [{ kind: "user", value: manager.value }] : [], set, { label: "Who stands in for a manager" })),
  ];
}
