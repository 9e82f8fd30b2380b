// Shows the tree that markup.py describes. Strings only ever become text nodes.

const AUTOPLAY_MILLISECONDS = 1000;
const SCRUB_MILLISECONDS = 150;
const PATIENCE_MILLISECONDS = 3000;
const ARROWS = { ArrowLeft: -1, ArrowRight: 1 };

export default function ({ data, parentElement, setTriggerValue }) {
  const surface = parentElement.querySelector(".surface");
  if (surface.data !== data) {
    const tree = JSON.parse(data);
    patch(surface, surface.tree ?? [], tree);
    Object.assign(surface, { data, tree });
    requestAnimationFrame(() => surface.querySelectorAll(".follow").forEach(follow));
    surface.querySelectorAll(".stepper").forEach(steer);
  }
  for (const table of surface.querySelectorAll(".play")) {
    takeMoves(table, (move) => setTriggerValue("move", move));
  }
  surface.onclick = (event) => {
    const link = event.target.closest("a[href]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState({}, "", link.href);
    redraw();
  };
}

// Changes only what differs, which is quick and keeps the reader's focus and open details.
function patch(parent, before, after) {
  while (parent.childNodes.length > after.length) parent.lastChild.remove();
  after.forEach((node, index) => {
    let [shown, old] = [parent.childNodes[index], before[index]];
    if (node === old) return;
    const isText = typeof node === "string";
    if (isText || !Array.isArray(old) || old[0] !== node[0]) {
      const fresh = isText ? document.createTextNode(node) : element(node[0], parent);
      shown ? shown.replaceWith(fresh) : parent.append(fresh);
      if (isText) return;
      [shown, old] = [fresh, [node[0], {}, []]];
    }
    for (const name in old[1]) if (!(name in node[1])) shown.removeAttribute(name);
    for (const [name, value] of Object.entries(node[1])) {
      if (value !== old[1][name]) shown.setAttribute(name, value);
    }
    patch(shown, old[2], node[2]);
  });
}

function element(tag, parent) {
  const space = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  return document.createElementNS(space, tag);
}

// Streamlit follows the history, which is much quicker than loading the page again.
function redraw() {
  dispatchEvent(new PopStateEvent("popstate"));
}

// Keeps a scrolling box on its current item, or else at its end.
function follow(box) {
  const top = box.querySelector(".current")?.offsetTop ?? box.scrollHeight;
  const inSight = top >= box.scrollTop && top + 26 <= box.scrollTop + box.clientHeight;
  if (!inSight) box.scrollTop = top - box.clientHeight / 2;
}

// A step counts from the address and not from the page, so that no quick key press is lost.
function steer(stepper) {
  const slider = stepper.querySelector("input");
  const { address, key } = stepper.dataset;
  const drawn = () => Number(slider.getAttribute("value"));
  const wanted = () => Number(new URLSearchParams(location.search).get(key) ?? drawn());
  // One request at a time: of several that overlap, Streamlit may end up showing an earlier one.
  let askedAt = -Infinity;
  const catchUp = () => {
    if (drawn() === wanted() || performance.now() - askedAt < PATIENCE_MILLISECONDS) return;
    askedAt = performance.now();
    redraw();
  };
  const show = (frame) => {
    slider.value = frame;
    history.replaceState({}, "", `${address}&${key}=${slider.value}`);
    catchUp();
  };
  const step = (by) => {
    const stillHere = stepper.isConnected && location.pathname.endsWith("/replay");
    if (stillHere) show(by > 0 ? Math.floor(wanted()) + 1 : Math.ceil(wanted()) - 1);
    return stillHere;
  };
  if (!slider.matches(":active")) slider.value = wanted();
  slider.oninput = () => {
    slider.waiting ??= setTimeout(() => {
      slider.waiting = null;
      show(slider.value);
    }, SCRUB_MILLISECONDS);
  };
  for (const button of stepper.querySelectorAll("[data-by]")) {
    button.onclick = () => step(Number(button.dataset.by));
  }
  window.onkeydown = (event) => {
    const taken = event.altKey || event.metaKey || event.target.ariaExpanded === "true";
    if (event.key in ARROWS && !taken && step(ARROWS[event.key])) event.preventDefault();
  };
  catchUp();
  clearTimeout(stepper.timer);
  if ("playing" in stepper.dataset) {
    const advance = () => new URLSearchParams(location.search).has("autoplay") && step(1);
    stepper.timer = setTimeout(advance, AUTOPLAY_MILLISECONDS);
  }
}
