// What every script of the page builds on. The scripts share one scope, and this one comes first.

const onLoad = (start) => addEventListener("DOMContentLoaded", start);

// Children that are strings become text, so a user's name for something is never markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function button(text, onclick) {
  return element("button", { type: "button", onclick }, text);
}

// By the name of its script, a function (stage, data) that fills the stage. It may return
// `show(wanted)`, which is called with the `data-show` of a link to the explorer.
const explorers = {};
const started = new Map();

async function unpacked(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at); // far quicker than `from`
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// An explorer starts once, when it nears the window or a link leads to it.
function start(figure) {
  if (!started.has(figure)) {
    const stage = figure.querySelector(".stage");
    started.set(figure, unpacked(figure.querySelector("script").textContent).then((data) => {
      const show = explorers[figure.dataset.explorer](stage, data);
      stage.ariaBusy = "false";
      return show;
    }));
  }
  return started.get(figure);
}

onLoad(() => {
  const near = new IntersectionObserver(
    (seen) => seen.filter((each) => each.isIntersecting).forEach((each) => start(each.target)),
    { rootMargin: "600px" },
  );
  for (const figure of document.querySelectorAll("[data-explorer]")) {
    figure.matches(".screen") ? near.observe(figure) : start(figure);
  }
});

addEventListener("click", async ({ target }) => {
  const link = target.closest("a[data-show]");
  if (!link) return;
  const figure = document.getElementById(link.getAttribute("href").slice(1));
  (await start(figure))(JSON.parse(link.dataset.show));
  figure.scrollIntoView();
});
