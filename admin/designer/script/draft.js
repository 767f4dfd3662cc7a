// The draft: its undo history, and saving it as one types.

import { all, button, byId, fill, h } from "./dom.js";

const page = byId("designer");
export const root = page.dataset.root ?? "";
export const address = `designer/${page.dataset.path}`;

/** A refusal by the server. */
class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Calls the API, with JSON as the body if there is one. @template T @param {string} path @param {string} [body] @returns {Promise<T>} */
export async function api(path, body) {
  const response = await fetch(`${root}api/${path}`, {
    signal: AbortSignal.timeout(20000), ...(body && { method: "POST", headers: { "Content-Type": "application/json" }, body }),
  });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(response.status, answer.error.message);
  return answer;
}

/** Searches the directory, which may not answer. @param {string} text */
export const findPeople = (text) => /** @type {Promise<{entries: Entry[]}>} */ (api(`directory?q=${encodeURIComponent(text)}`)).then(({ entries }) => entries, () => []);

/** Shows a message above the editor, or with none hides it. @param {Child[]} children */
export function alarm(...children) {
  fill(byId("alarm"), children);
  byId("alarm").hidden = children.length === 0;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Refusal ? error.message.replace(/^./, (c) => c.toUpperCase()) : "The server cannot be reached.");

/** @template {{name: string}} T */
export class Draft {
  /** Earlier and later states, as JSON. @type {string[]} */
  past = [];
  /** @type {string[]} */
  future = [];
  /** The control that was typed into last: a run of its keys is one step of the history. @type {Element | null} */
  typing = null;
  /** A save whose answer never came. It is sent again first, as it may have been stored. @type {string | null} */
  unanswered = null;
  /** @type {Promise<void> | null} */
  saving = null;
  conflict = false;
  timer = 0;
  /** Called with what has changed: "text" leaves the control in use alone. @type {(what: "text" | "shape" | "review") => void} */
  onchange = () => {};

  /** @param {Stored & {document: T}} stored */
  constructor(stored) {
    /** @type {Stored} */
    this.stored = stored;
    this.doc = stored.document;
    this.text = this.saved = JSON.stringify(this.doc);
    addEventListener("beforeunload", (event) => this.dirty && event.preventDefault());
    addEventListener("focus", () => this.refresh());
    // Leaving by a link saves first.
    document.addEventListener("click", async (event) => {
      const link = event.target instanceof Element && event.target.closest("a");
      if (!link || !this.dirty || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      event.stopImmediatePropagation();
      if (await this.flush()) link.click();
    }, true);
  }

  get dirty() { return this.text !== this.saved || this.unanswered !== null; }
  get review() { return this.stored.review; }

  /** Makes a change that the page is drawn again for. @param {() => unknown} change */
  edit(change) {
    change();
    this.record(null, "shape");
  }

  /** Returns a listener for a control that is typed into. @param {(value: string) => unknown} change */
  typed(change) {
    return (/** @type {string} */ value) => {
      change(value);
      this.record(document.activeElement, "text");
    };
  }

  /** Returns a listener for a choice. @template V @param {(value: V) => unknown} change */
  chosen(change) { return (/** @type {V} */ value) => this.edit(() => change(value)); }

  /** @param {Element | null} control @param {"text" | "shape"} what */
  record(control, what) {
    const text = JSON.stringify(this.doc);
    if (text !== this.text) {
      if (!control || control !== this.typing) this.past = [...this.past.slice(-199), this.text];
      this.future = [];
    }
    this.typing = control;
    this.become(text, what);
  }

  undo() { this.travel(this.past, this.future); }
  redo() { this.travel(this.future, this.past); }

  /** @param {string[]} from @param {string[]} to */
  travel(from, to) {
    const text = from.pop();
    if (!text) return;
    to.push(this.text);
    this.doc = JSON.parse(text);
    this.typing = null;
    this.become(text, "shape");
  }

  /** @param {string} text @param {"text" | "shape"} what */
  become(text, what) {
    this.text = text;
    this.timer ||= setTimeout(() => this.flush(), 500);
    this.onchange(what);
  }

  /** Saves what is unsaved, and reports whether all is now stored. */
  async flush() {
    clearTimeout(this.timer);
    this.timer = 0;
    await (this.saving ??= this.save().finally(() => (this.saving = null)));
    return !this.dirty;
  }

  async save() {
    while (this.dirty && !this.conflict) {
      const text = (this.unanswered ??= this.text);
      try {
        this.stored = await api(address, `{"revision":${this.stored.revision},"document":${text}}`);
        [this.saved, this.unanswered] = [text, null];
        alarm();
      } catch (error) {
        if (error instanceof Refusal && error.status < 500) this.unanswered = null;
        else this.timer = setTimeout(() => this.flush(), 3000);
        if (error instanceof Refusal && error.status === 409) this.offerChoice(error);
        else alarm(h("span", "grow", h("b", "", "Not saved. "), messageOf(error), this.timer ? " Keep this page open: it will try again." : ""));
        return this.onchange("review");
      }
      this.onchange("review");
    }
  }

  /** @param {Refusal} error */
  offerChoice(error) {
    this.conflict = true;
    /** @param {boolean} theirs */
    const settle = (theirs) => this.load(theirs).then(() => this.flush(), () => {});
    alarm(h("span", "grow", h("b", "", "Not saved. "), messageOf(error)),
      button("Take their version", () => settle(true), "primary"), button("Replace it with mine", () => settle(false)));
  }

  /** Takes up what has changed elsewhere, unless something here is unsaved. */
  async refresh() {
    const text = this.text, stored = await /** @type {Promise<Stored & {document: T}>} */ (api(address)).catch(() => null);
    if (stored && !this.dirty && !this.saving && text === this.text && stored.revision >= this.stored.revision) this.adopt(stored, true);
  }

  /** @param {boolean} theirs */
  async load(theirs) {
    this.adopt(await api(address), theirs);
    alarm();
  }

  /** After a conflict, undo leads back from their version to one's own. @param {Stored & {document: T}} stored @param {boolean} theirs */
  adopt(stored, theirs) {
    const changed = stored.revision !== this.stored.revision, contested = this.conflict;
    [this.stored, this.conflict] = [stored, false];
    if (changed) this.saved = JSON.stringify(stored.document);
    if (changed && theirs) {
      // An older state of one's own would silently take their work back.
      if (!contested) [this.past, this.future, this.text] = [[], [], this.saved];
      this.doc = stored.document;
      this.record(null, "shape");
    }
    this.onchange("review");
  }

  /** Brings the bar above the editor up to date. */
  showStatus() {
    const faults = this.review.findings.filter((f) => !f.warning).length, warnings = this.review.findings.length - faults;
    const { version, unpublished } = this.stored, count = faults || warnings, problems = byId("problems");
    byId("saved").textContent = !this.dirty ? "Saved" : byId("alarm").hidden ? "Saving…" : "Not saved";
    byId("name").textContent = this.doc.name || "Untitled";
    fill(byId("state"), h("span", `pill ${version && !unpublished ? "good" : "plain"}`,
      !version ? "Draft" : unpublished ? `Changed since version ${version}` : `Published as version ${version}`));
    problems.hidden = !count;
    problems.className = `ds-problems ${faults ? "bad" : "warn"}`;
    problems.textContent = `${count} ${faults ? "problem" : "warning"}${count > 1 ? "s" : ""}`;
    all("#history button").forEach((control, i) => control.toggleAttribute("disabled", ![this.past, this.future][i].length));
  }
}
