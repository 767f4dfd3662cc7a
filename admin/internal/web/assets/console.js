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

  async function load(url) {
    const response = await fetch(url, { signal: AbortSignal.timeout(15000) });
    if (!response.ok || response.redirected) throw new Error(response.statusText);
    return localise(new DOMParser().parseFromString(await response.text(), "text/html"));
  }

  // morph changes only what differs, which keeps the focus, what was scrolled and a click that is under way.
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

  // renew leaves a region alone while somebody is selecting text in it.
  function renew(region, fresh) {
    const selection = getSelection();
    if (!selection.isCollapsed && selection.containsNode(region, true)) return;
    if (!region.classList.contains("canvas")) region.className = fresh.className;
    morphChildren(region, fresh);
  }

  const secondsToRefresh = (page) => Number(page.querySelector("main").dataset.refresh ?? 0);

  async function keepLive() {
    const offline = document.getElementById("offline");
    const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    // After a repair, the outcome is usually there at once.
    let first = new URLSearchParams(location.search).has("done") ? 0.5 : 0;
    for (let seconds = secondsToRefresh(document); seconds > 0; first = 0) {
      await pause(first || seconds);
      if (document.hidden) continue;
      try {
        const page = await load(location.href);
        for (const region of document.querySelectorAll("[data-live]")) {
          const fresh = page.getElementById(region.id);
          if (fresh) renew(region, fresh);
        }
        document.title = page.title;
        seconds = secondsToRefresh(page);
        offline.hidden = true;
      } catch {
        offline.hidden = false;
      }
    }
  }

  // openDialog shows the form of the page that a link leads to, without leaving this one.
  async function openDialog(link) {
    const form = (await load(link.href)).querySelector("form.sheet");
    // Its addresses are relative to its own page. A field named "action" would shadow form.action.
    form.setAttribute("action", new URL(form.getAttribute("action"), link.href));
    for (const inner of form.querySelectorAll("a[href]")) inner.href = new URL(inner.getAttribute("href"), link.href);
    document.querySelector("dialog")?.remove();
    const dialog = document.createElement("dialog");
    dialog.setAttribute("aria-label", form.querySelector("h1").textContent);
    dialog.append(form);
    dialog.addEventListener("close", () => dialog.remove());
    document.body.append(dialog);
    dialog.showModal();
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
    if (event.target.getAttribute("method") !== "post") return;
    if (event.target.hasAttribute("aria-busy")) event.preventDefault();
    event.target.setAttribute("aria-busy", "true");
  });
  addEventListener("pageshow", () => document.querySelectorAll("form[aria-busy]").forEach((form) => form.removeAttribute("aria-busy")));

  document.addEventListener("keydown", (event) => {
    const find = document.getElementById("find");
    if (find && event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.closest("input, textarea, select, dialog")) {
      event.preventDefault();
      find.select();
      find.focus();
    }
  });

  for (const input of document.querySelectorAll("input[data-zone]")) input.value = today.resolvedOptions().timeZone;
  localise(document);
  frameDiagrams();
  keepLive();
})();
