// A task's page keeps what was typed across its forms, and a station takes scans as fast as they come.
(() => {
  "use strict";

  function focusProblem() {
    const wrong = document.querySelector("[aria-invalid]");
    const field = wrong?.querySelector("input") ?? wrong;
    field?.focus();
    field?.select?.(); // a scan replaces what is there, and is then known for what it is
    return wrong;
  }

  function serveTask(task) {
    for (const input of task.querySelectorAll("[data-utc]")) {
      const time = new Date(input.value + "Z");
      input.value = new Date(time - time.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
    }
    // The server sends back what it is sent, so each form takes the others' fields along.
    task.addEventListener("formdata", ({ target, formData }) => {
      for (const field of task.querySelectorAll("input, select, textarea")) {
        const unticked = field.matches("[type=checkbox], [type=radio]") && !field.checked;
        if (field.form === target || unticked) continue;
        for (const value of field.files ?? [field.value]) formData.append(field.name, value);
      }
    });
    if (task.querySelector("[type=file]")) task.querySelectorAll("form").forEach((form) => (form.enctype = "multipart/form-data"));

    // When it becomes this person's turn, or stops being, the forms change too.
    let busy = task.hasAttribute("data-kept");
    for (const type of ["input", "submit"]) task.addEventListener(type, () => (busy = true));
    const shape = document.getElementById("shape"), kind = (text) => text.split(" ").slice(0, -1).join(" "), first = shape.textContent;
    new MutationObserver(() => {
      const withdraw = document.getElementById("withdraw");
      if (!withdraw || kind(shape.textContent) !== kind(first)) return busy || location.replace(location.pathname);
      withdraw.hidden = shape.textContent.endsWith("false"); // only this has changed, so the page and its focus can stay
    }).observe(shape, { childList: true });
    for (const details of task.querySelectorAll("details")) {
      details.firstElementChild.addEventListener("click", () => setTimeout(() => details.open && details.querySelector("input, select").focus()));
    }
  }

  function serveStation(form) {
    const key = form.elements.key, scans = document.getElementById("scans");
    const address = new URL(location.href);
    address.searchParams.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
    history.replaceState(null, "", address);

    function unanswered(scanned, why) {
      const line = document.createElement("li");
      line.className = "bad";
      for (const [tag, className, textContent] of [["b", "outcome", "Scan it again"], ["bdi", "key", scanned], ["span", "", why]]) {
        line.append(Object.assign(document.createElement(tag), { className, textContent }));
      }
      return line;
    }

    async function send(body) {
      const response = await fetch(location.href, { method: "POST", body, signal: AbortSignal.timeout(15000) });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const line = page.querySelector("#scans li");
      if (!line) return unanswered(body.get("key"), page.querySelector(".banner.bad, body > p")?.textContent ?? "Reload the page.");
      document.getElementById("totals").replaceChildren(...page.getElementById("totals").childNodes);
      // The fields are left alone once the next item has been begun.
      const fields = document.getElementById("scan-fields");
      if (!response.ok && !key.value && !fields.contains(document.activeElement)) {
        fields.replaceChildren(...page.getElementById("scan-fields").childNodes);
        key.value = page.getElementById("key").value;
        if (key.value && !focusProblem()) fields.querySelector("[id^=f-], [type=radio]").focus();
      }
      return line;
    }

    // One item's answer must not go with the next.
    function clear() {
      key.value = "";
      for (const field of form.querySelectorAll("#scan-fields :is(input:not([type=hidden]), select, textarea)")) {
        if (field.matches("[type=checkbox], [type=radio]")) field.checked = false;
        else field.value = "";
      }
      form.querySelectorAll(".problem, .kept, .entry:has([name=meant])").forEach((leftover) => leftover.remove());
      form.querySelectorAll("[aria-invalid]").forEach((field) => field.removeAttribute("aria-invalid"));
      key.focus();
    }

    let queue = Promise.resolve();
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      event.stopPropagation(); // a second scan is welcome while the first is on its way
      // A second scan lands in the field that the first one asked for, and is no answer.
      const field = document.activeElement;
      if (field.matches("#scan-fields input:not([type=checkbox], [type=radio])") && field.value === key.value) {
        field.value = "";
        return;
      }
      const body = new FormData(form);
      clear();
      queue = queue.then(async () => {
        scans.prepend(await send(body).catch(() => unanswered(body.get("key"), "The server did not answer.")));
        [...scans.children].slice(12).forEach((line) => line.matches(".bad") || line.remove());
      });
    });

    // A scanner types wherever the focus is.
    document.addEventListener("keydown", (event) => {
      const printable = event.key?.length === 1 && event.key !== " " && !event.ctrlKey && !event.metaKey;
      if (printable && !event.target.closest("input, textarea, select")) key.focus();
    });
    key.focus();
  }

  const task = document.getElementById("task"), scan = document.getElementById("scan");
  if (task) serveTask(task);
  if (scan) serveStation(scan);
})();
