// The contents follow the reader, and a link opens whatever its target is folded away in.

onLoad(() => {
  const nav = document.querySelector("nav");
  const reading = new IntersectionObserver((seen) => {
    for (const { target } of seen.filter((each) => each.isIntersecting)) {
      for (const link of nav.children) link.ariaCurrent = String(link.hash === `#${target.id}`);
      const link = nav.querySelector('[aria-current="true"]');
      nav.scrollLeft = link.offsetLeft - (nav.clientWidth - link.offsetWidth) / 2;
    }
  }, { rootMargin: "-15% 0px -84%" });
  document.querySelectorAll("main > section").forEach((section) => reading.observe(section));
});

addEventListener("click", ({ target }) => {
  const link = target.closest('a[href^="#"]');
  const folded = link && document.getElementById(link.getAttribute("href").slice(1))?.closest("details");
  if (folded) folded.open = true;
});
