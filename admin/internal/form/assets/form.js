// Fields that pick from the directory, and fields that take files.
(() => {
  "use strict";

  const main = document.querySelector("main");
  let pickers = 0;

  // picker gives an input its list of suggestions, and a line for the name of whoever is picked.
  function picker(input) {
    if (!input.list) {
      const list = Object.assign(document.createElement("datalist"), { id: `picker-${++pickers}` });
      input.after(Object.assign(document.createElement("small"), { className: "picked" }), list);
      input.setAttribute("list", list.id);
    }
    return input.list;
  }

  async function suggest(input) {
    const list = picker(input), typed = input.value.trim();
    // The kind may be chosen in another control of the form.
    const kind = input.form?.elements[input.dataset.picks]?.value ?? input.dataset.picks;
    const entries = await fetch(`${main.dataset.root}api/directory?${new URLSearchParams({ q: typed, kind })}`)
      .then((response) => response.json()).then((body) => body.entries, () => undefined);
    if (!entries || typed !== input.value.trim()) return; // the server checks what is sent
    const describe = (entry) => [entry.name, entry.detail].filter(Boolean).join(", ");
    list.replaceChildren(...entries.map((entry) => new Option(describe(entry), entry.id)));
    const picked = entries.find((entry) => entry.id === typed);
    input.nextElementSibling.textContent = picked ? describe(picked) : "";
  }

  if (main?.hasAttribute("data-directory")) {
    let timer;
    for (const kind of ["focusin", "input"]) {
      document.addEventListener(kind, ({ target }) => {
        if (!target.matches("input[data-picks]")) return;
        picker(target);
        clearTimeout(timer);
        timer = setTimeout(() => suggest(target), 120);
      });
    }
    for (const input of document.querySelectorAll("input[data-picks]")) if (input.value) suggest(input);
  }

  // A request over the server's limit is refused unread, with all that was typed, so it is never sent.
  document.addEventListener("change", ({ target }) => {
    if (!target.matches("input[type=file][data-max]")) return;
    const all = [...document.querySelectorAll("input[type=file]")].flatMap((input) => [...input.files]);
    const room = Number(main.dataset.maxBody) * 0.98, megabytes = (bytes) => `${Number((bytes / 2 ** 20).toPrecision(2))} MB`;
    const large = [...target.files].find((file) => file.size > Number(target.dataset.max));
    let problem = "";
    if (large) problem = `“${large.name}” has ${megabytes(large.size)}, and the limit is ${megabytes(target.dataset.max)}.`;
    else if (all.reduce((sum, file) => sum + file.size, 0) > room) problem = `The files that are sent at once can have ${megabytes(room)} together.`;
    const entry = target.closest(".entry");
    entry.querySelector(".problem")?.remove();
    target.ariaInvalid = problem ? "true" : null;
    if (!problem) return;
    target.value = "";
    entry.append(Object.assign(document.createElement("p"), { className: "problem", role: "alert", textContent: `${problem} Choose another.` }));
  });
})();
