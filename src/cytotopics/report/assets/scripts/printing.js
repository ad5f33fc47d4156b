// What is folded away on a screen is printed in full.

function unfoldForPrinting() {
  const folded = document.querySelectorAll("details.prints:not([open])");
  const setOpen = (open) => folded.forEach((details) => (details.open = open));
  setOpen(true);
  for (const image of document.images) image.loading = "eager";
  addEventListener("afterprint", () => setOpen(false), { once: true });
}

addEventListener("beforeprint", unfoldForPrinting);
