// Adds and removes a form's repeating rows.
(() => {
  "use strict";

  function renumber(set) {
    const rows = set.querySelectorAll(".repeated"), prefix = set.dataset.rows;
    rows.forEach((row, at) => {
      for (const control of row.querySelectorAll("[name]")) control.name = prefix + control.name.slice(prefix.length).replace(/^\d+/, at);
    });
    set.querySelector(".another").disabled = rows.length >= set.dataset.max;
  }

  function emptyCopy(row) {
    const copy = row.cloneNode(true);
    copy.querySelectorAll(".problem, .picked, datalist").forEach((extra) => extra.remove());
    for (const element of copy.querySelectorAll("*")) {
      ["id", "list", "aria-invalid", "aria-describedby"].forEach((name) => element.removeAttribute(name));
      if (element.matches("[type=checkbox], [type=radio]")) element.checked = false;
      else if (element.matches("input, select, textarea")) element.value = "";
    }
    return copy;
  }

  document.addEventListener("click", ({ target }) => {
    const set = target.closest?.(".repeating");
    if (!set || !target.matches(".another, .drop")) return;
    const rows = [...set.querySelectorAll(".repeated")], adding = target.matches(".another");
    if (adding || rows.length === 1) rows.at(-1).after(emptyCopy(rows.at(-1)));
    if (!adding) target.closest(".repeated").remove();
    renumber(set);
    (adding ? rows.at(-1).nextElementSibling.querySelector("[name]") : set.querySelector(".another")).focus();
  });
})();
