// Turns page references in a downloaded notebook into absolute links. The site's URL is seldom known at build time.
document.addEventListener("click", async (event) => {
  const link = event.target.closest?.('a[href*="_sources/"][href$=".ipynb"]');
  if (!link || !location.protocol.startsWith("http")) return;
  event.preventDefault();
  const siteUrl = new URL(document.documentElement.dataset.content_root, location.href).href;
  const notebook = await (await fetch(link.href)).text();
  const linkedNotebook = notebook.replace(/\(on the site: ([^\s)]+)\)/g, (_, pagePath) => `([on the site](${siteUrl}${pagePath}))`);
  const downloadLink = document.createElement("a");
  downloadLink.href = URL.createObjectURL(new Blob([linkedNotebook], { type: "application/x-ipynb+json" }));
  downloadLink.download = decodeURIComponent(link.pathname.split("/").pop());
  downloadLink.click();
});
