// Builds the tree that markup.py describes. Strings only ever become text nodes.

function build(node) {
  if (typeof node === "string") return document.createTextNode(node);
  const [tag, attributes, children] = node;
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.map(build));
  return element;
}

export default function ({ data, parentElement, setTriggerValue }) {
  const surface = parentElement.querySelector(".surface");
  // Drawing the same again would lose the reader's selection and place.
  if (surface.drawn !== data) {
    surface.drawn = data;
    const scrolled = surface.querySelector(".follow")?.scrollTop ?? 0;
    surface.replaceChildren(...JSON.parse(data).map(build));
    requestAnimationFrame(() => follow(surface.querySelector(".follow"), scrolled));
  }
  surface.onclick = (event) => {
    const move = event.target.closest("[data-move]");
    if (move) setTriggerValue("move", move.dataset.move);
    const link = event.target.closest("a[href]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    // Streamlit follows the history, which is much quicker than loading the page again.
    event.preventDefault();
    history.pushState({}, "", link.href);
    dispatchEvent(new PopStateEvent("popstate"));
  };
}

// Keeps a scrolling box on its current item, or else at its end.
function follow(box, scrolled) {
  if (!box) return;
  const top = box.querySelector(".current")?.offsetTop ?? box.scrollHeight;
  const inSight = top >= scrolled && top + 26 <= scrolled + box.clientHeight;
  box.scrollTop = inSight ? scrolled : top - box.clientHeight / 2;
}
