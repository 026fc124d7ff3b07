// Sets the tooltip of a row of the case history to the name of the run under the pointer.
document.querySelectorAll(".er-history:not([data-ready])").forEach((root) => {
  root.dataset.ready = "";
  const runNames = JSON.parse(root.querySelector("script").textContent);
  root.addEventListener("pointermove", (event) => {
    const cells = event.target.closest(".er-history-cells");
    if (!cells) return;
    const { left, width } = cells.getBoundingClientRect();
    cells.title = runNames[Math.floor(((event.clientX - left) / width) * runNames.length)] ?? "";
  });
});
