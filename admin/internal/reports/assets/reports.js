// A step of the heat map leads where its row in the table does.
(() => {
  "use strict";

  const links = new Map([...document.querySelectorAll("#steps a[data-step]")].map(link => [link.dataset.step, link]));
  for (const step of document.querySelectorAll("#heat [data-step]")) {
    const link = links.get(step.dataset.step);
    if (!link) continue;
    step.classList.add("leads");
    step.addEventListener("click", () => link.click());
  }
})();
