// Every page works without this. It adds local times, live updates, dialogs and keys.
(() => {
  "use strict";

  const today = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
  const otherDay = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

  function localise(root) {
    for (const element of root.querySelectorAll("time[datetime]")) {
      const time = new Date(element.dateTime);
      element.title = element.textContent;
      element.textContent = (time.toDateString() === new Date().toDateString() ? today : otherDay).format(time);
    }
    return root;
  }

  // A wide diagram gets the whole page's width. It shrinks to fit only while its text stays
  // readable, and otherwise scrolls to where the instance is.
  function frameDiagrams() {
    for (const canvas of document.querySelectorAll(".canvas")) {
      const width = canvas.firstElementChild.width.baseVal.value;
      if (innerWidth > 860 && width * 0.85 > canvas.clientWidth) canvas.closest(".columns").classList.add("one");
      canvas.classList.toggle("fits", width * 0.7 < canvas.clientWidth);
      const here = canvas.querySelector(".d-failed:not(.d-frame)") ?? canvas.querySelector(".d-current:not(.d-frame)");
      if (!here) continue;
      const box = here.getBoundingClientRect(), view = canvas.getBoundingClientRect();
      if (box.bottom > view.bottom) canvas.scrollTop += box.top - view.top - view.height / 2;
      if (box.right > view.right) canvas.scrollLeft += box.left - view.left - view.width / 2;
    }
  }

  // load returns the response with its page, whatever its status.
  async function load(url, options = {}) {
    const response = await fetch(url, { signal: AbortSignal.timeout(15000), ...options });
    return [response, localise(new DOMParser().parseFromString(await response.text(), "text/html"))];
  }

  const problemOf = (page) => page.querySelector("#problem, body > p:not(#offline)")?.textContent;

  // morph changes only what differs, which keeps the focus, what was scrolled and a click that is under way.
  // A link that leads elsewhere now is replaced, so that the focus never comes to rest on another action.
  function morph(node, fresh) {
    if (node.isEqualNode(fresh)) return;
    if (node.nodeType !== Node.ELEMENT_NODE || !node.cloneNode().isEqualNode(fresh.cloneNode())) return node.replaceWith(fresh);
    morphChildren(node, fresh);
  }

  function morphChildren(node, fresh) {
    const old = [...node.childNodes], renewed = [...fresh.childNodes];
    if (old.length === renewed.length) old.forEach((child, i) => morph(child, renewed[i]));
    else node.replaceChildren(...renewed);
  }

  // keepFocus returns a function that gives the focus to the element's successor, if it has been replaced by then.
  function keepFocus(element) {
    const region = element?.closest("[data-live]");
    const same = (other) => ["id", "href", "name", "value"].every((name) => other.getAttribute(name) === element.getAttribute(name));
    return () => {
      if (!region || element.isConnected) return;
      const successor = [...region.querySelectorAll(element.localName)].find(same);
      if (!successor) region.tabIndex = -1;
      (successor ?? region).focus({ preventScroll: true });
    };
  }

  // renew leaves a region alone while somebody is selecting text in it.
  function renew(region, fresh) {
    const selection = getSelection();
    if (!selection.isCollapsed && selection.containsNode(region, true)) return;
    if (!region.classList.contains("canvas")) region.className = fresh.className;
    const refocus = keepFocus(document.activeElement);
    morphChildren(region, fresh);
    refocus();
  }

  const secondsToRefresh = (page) => Number(page.querySelector("main").dataset.refresh ?? 0);

  // keepLive asks with the "done" that the page came with, so that the server can take its notice back.
  async function keepLive(done) {
    const offline = document.getElementById("offline"), usualWords = offline.textContent;
    const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    // After a change, the outcome is usually there at once.
    let first = done ? 0.5 : 0;
    for (let seconds = secondsToRefresh(document); seconds > 0; first = 0) {
      await pause(first || seconds);
      if (document.hidden) continue;
      const address = new URL(location.href);
      if (done) address.searchParams.set("done", done);
      const [response, page] = await load(address).catch(() => []);
      offline.hidden = Boolean(response?.ok && !response.redirected);
      if (!offline.hidden) {
        offline.textContent = (response?.status < 500 && problemOf(page)) || usualWords;
        continue;
      }
      for (const region of document.querySelectorAll("[data-live]")) {
        const fresh = page.getElementById(region.id);
        if (fresh && (region.id !== "notice" || done)) renew(region, fresh);
      }
      if (!page.querySelector("#notice p")) done = null;
      document.title = page.title;
      seconds = secondsToRefresh(page);
    }
  }

  // focusForm goes to the first thing that is wrong, or else to where typing begins.
  function focusForm(root) {
    const wrong = root.querySelector("[aria-invalid]") ?? root.querySelector("#problem");
    const target = wrong?.querySelector("input") ?? wrong ?? root.querySelector("[data-focus]");
    target?.focus();
    if (wrong) target.scrollIntoView({ block: "center" });
  }

  // show puts the sheet of another page in a dialog.
  function show(dialog, page, address) {
    const sheet = page.querySelector(".sheet");
    // Its addresses are relative to its own page. A field named "action" would shadow form.action.
    if (sheet.hasAttribute("action")) sheet.setAttribute("action", new URL(sheet.getAttribute("action"), address));
    for (const inner of sheet.querySelectorAll("a[href]")) inner.href = new URL(inner.getAttribute("href"), address);
    dialog.setAttribute("aria-label", sheet.querySelector("h1").textContent);
    dialog.replaceChildren(...page.querySelectorAll("#problem"), sheet);
  }

  function warn(dialog, message) {
    dialog.querySelector("#problem")?.remove();
    dialog.prepend(Object.assign(document.createElement("p"), { id: "problem", className: "banner bad", role: "alert", tabIndex: -1, textContent: message }));
  }

  // submitDialog leaves the form as it was typed unless the server sends a newer one.
  async function submitDialog(dialog, form, submitter) {
    const body = new URLSearchParams(new FormData(form, submitter)), address = form.getAttribute("action");
    const [response, page] = await load(address, { method: "POST", body, signal: null }).catch(() => []);
    if (response?.redirected) return location.assign(response.url);
    form.removeAttribute("aria-busy");
    if (page?.querySelector(".sheet:not(#unsent)")) show(dialog, page, address);
    else warn(dialog, (page && problemOf(page)) ?? "The server did not answer. Look whether the change was made before you try again.");
    focusForm(dialog);
  }

  // begun holds the dialogs that were closed with something typed in them, by address.
  const begun = new Map();

  // openDialog shows the form of the page that a link leads to, without leaving this one.
  async function openDialog(link) {
    const address = link.href, refocus = keepFocus(link);
    let dialog = begun.get(address);
    if (!dialog) {
      const [response, page] = await load(address);
      if (!response.ok) throw new Error(response.statusText);
      dialog = document.createElement("dialog");
      show(dialog, page, address);
      dialog.addEventListener("input", () => begun.set(address, dialog));
      dialog.addEventListener("close", () => {
        if (!dialog.querySelector("form")) begun.delete(address);
        if (dialog.open) return; // it has been opened again since
        dialog.remove();
        refocus();
      });
    }
    document.querySelector("dialog")?.remove();
    document.body.append(dialog);
    dialog.showModal();
    focusForm(dialog);
  }

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (link.matches("[data-dialog]")) {
      event.preventDefault();
      openDialog(link).catch(() => location.assign(link.href));
    } else if (link.matches("dialog [data-close]")) {
      event.preventDefault();
      link.closest("dialog").close();
    }
  });

  // A second click must not send a change twice.
  document.addEventListener("submit", (event) => {
    const form = event.target, dialog = form.closest("dialog");
    if (form.getAttribute("method") !== "post") return;
    if (dialog || form.hasAttribute("aria-busy")) event.preventDefault();
    if (dialog && !form.hasAttribute("aria-busy")) submitDialog(dialog, form, event.submitter);
    form.setAttribute("aria-busy", "true");
  });
  addEventListener("pageshow", () => {
    document.querySelectorAll("form[aria-busy]").forEach((form) => form.removeAttribute("aria-busy"));
    // After Back, the browser brings back what was typed, beside the list from before it.
    document.querySelectorAll("form[role=search]").forEach((form) => form.reset());
  });

  document.addEventListener("keydown", (event) => {
    const find = document.getElementById("find");
    if (find && event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.closest("input, textarea, select, dialog")) {
      event.preventDefault();
      find.select();
      find.focus();
    }
  });

  // A reload neither posts again nor repeats a notice.
  const here = new URL(location.href), done = here.searchParams.get("done");
  if (done) here.searchParams.delete("done");
  if (!document.getElementById("unsent")) history.replaceState(null, "", here);

  for (const input of document.querySelectorAll("input[data-zone]")) input.defaultValue = today.resolvedOptions().timeZone;
  focusForm(document);
  localise(document);
  frameDiagrams();
  keepLive(done);
})();
