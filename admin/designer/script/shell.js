// What the editors of flows and of tables share: the bar, its keys, and "Try it".

import { all, byId, fill, h, hint, tool } from "./dom.js";
import { address, alarm, api, Draft, messageOf, root } from "./draft.js";

/** Loads the draft, and connects the bar to it. @template {{name: string}} T @returns {Promise<Draft<T>>} */
export async function openDraft() {
  /** @type {Draft<T>} */
  const draft = new Draft(await /** @type {Promise<Stored & {document: T}>} */ (api(address)).catch((error) => {
    alarm(messageOf(error), " Reload the page.");
    return new Promise(() => {});
  }));
  fill(byId("history"), tool("undo", "Undo (Ctrl+Z)", () => draft.undo()), tool("redo", "Redo (Ctrl+Y)", () => draft.redo()));
  document.addEventListener("keydown", (event) => {
    const key = shortcut(event);
    if (key !== "z" && key !== "y" || event.target instanceof Element && event.target.closest("dialog, #trial")) return;
    event.preventDefault();
    if (key === "y" || event.shiftKey) draft.redo();
    else draft.undo();
  });
  return draft;
}

/** The letter that is pressed with Ctrl or ⌘. On a layout without Latin letters, it goes by the key's place. @param {KeyboardEvent} event */
export function shortcut(event) {
  if (!event.ctrlKey && !event.metaKey || event.altKey) return "";
  return (/^[a-z]$/i.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase();
}

/**
 * "Try it" shows the server's own form, so that sample answers are read as real ones are.
 * @param {{flush(): Promise<boolean>}} draft
 * @param {(path: string[] | null) => void} mark is given the ids on the way taken
 */
export function trial(draft, mark) {
  const panel = byId("trial");
  /** @type {FormData | null} */
  let answers = null;
  let latest = 0;

  /** @param {string} action */
  async function load(action) {
    const own = ++latest, form = panel.querySelector("form");
    answers = form ? new FormData(form) : answers;
    await draft.flush();
    const body = new URLSearchParams([...answers ?? []].map(([name, value]) => [name, String(value)]));
    body.set("do", action);
    const page = await fetch(`${root}${address}/try`, { method: "POST", body }).then((response) => response.text()).catch(() => "");
    if (own !== latest || panel.hidden) return;
    const parsed = new DOMParser().parseFromString(page, "text/html"), sample = parsed.getElementById("sample");
    fill(panel, h("header", "", h("h2", "grow", "Try it"), tool("close", "Close", close)),
      sample ?? h("div", "ds-stack padded", hint(parsed.querySelector(".banner.bad")?.textContent ?? "The server cannot be reached.")));
    mark(sample?.dataset.path?.split(" ") ?? null);
    (panel.querySelector("#outcome, [aria-invalid]"))?.scrollIntoView({ block: "nearest" });
    if (!sample?.dataset.path) all("[aria-invalid], input:not([type=hidden]), select", panel)[0]?.focus();
  }

  /** @param {boolean} on */
  function show(on) {
    [panel.hidden, byId("panel").hidden, byId("try").ariaPressed] = [!on, on, String(on)];
  }

  function close() {
    if (panel.hidden) return;
    show(false);
    mark(null);
  }

  panel.addEventListener("submit", (event) => {
    event.preventDefault();
    event.stopPropagation();
    load("try");
  });
  byId("try").onclick = () => {
    if (!panel.hidden) return close();
    show(true);
    load("show");
  };
  return close;
}
