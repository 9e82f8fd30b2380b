// Shows a page's tree within Streamlit, and follows its links and its stepper.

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
  requestAnimationFrame(() => returnToRow(surface));
  for (const table of surface.querySelectorAll(".play")) {
    takeMoves(table, (move) => setTriggerValue("move", move));
  }
  surface.onclick = (event) => {
    const link = event.target.closest("a[href]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    window.leftBy = { ...window.leftBy, [location.href]: link.href };
    history.pushState({}, "", link.href);
    redraw();
  };
}

// After the browser's Back, shows the row whose link the reader had followed.
function returnToRow(surface) {
  const href = window.leftBy?.[location.href];
  const link = href && [...surface.querySelectorAll("td a")].find((each) => each.href === href);
  if (!link) return;
  delete window.leftBy[location.href];
  link.focus({ preventScroll: true });
  link.scrollIntoView({ block: "center" });
}

// Streamlit follows the history, which is much quicker than loading the page again.
function redraw() {
  dispatchEvent(new PopStateEvent("popstate"));
}

// A step counts from the address and not from the page, so that no quick key press is lost.
function steer(stepper) {
  const slider = stepper.querySelector("input");
  const { address, key } = stepper.dataset;
  const drawn = () => Number(slider.getAttribute("value"));
  const wanted = () => {
    const query = new URLSearchParams(location.search);
    // With `of`, the address counts the frames of the seat whose view the reader has just left.
    return Number((query.has("of") ? null : query.get(key)) ?? drawn());
  };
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
