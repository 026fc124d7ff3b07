// Opens the collapsed sections that contain a link's target, and opens all of them while printing.
(() => {
  function openAncestors(hash) {
    const target = hash.length > 1 ? document.getElementById(hash.slice(1)) : null;
    for (let details = target?.closest("details"); details; details = details.parentElement.closest("details")) details.open = true;
  }

  function setOpenForPrint(selector, isOpen) {
    for (const details of document.querySelectorAll(selector)) {
      details.open = isOpen;
      details.toggleAttribute("data-for-print", isOpen);
    }
  }

  openAncestors(location.hash);
  addEventListener("click", (event) => openAncestors(event.target.closest?.('a[href^="#"]')?.getAttribute("href") ?? ""));
  addEventListener("beforeprint", () => setOpenForPrint(".er-fold:not([open])", true));
  addEventListener("afterprint", () => setOpenForPrint("[data-for-print]", false));
})();
