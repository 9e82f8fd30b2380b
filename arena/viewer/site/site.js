// Shows the page that the address names after its #. A page's file is a script, since a browser
// lets a page on a disk load no other kind.

const surface = document.querySelector("main");
const pages = new Map();
let drawn = [];

function loaded([name, page]) {
  pages.set(name, page);
  show();
}

function place() {
  const query = new URLSearchParams(location.hash.slice(1));
  const match = query.get("match") ?? "";
  return { name: /^[0-9a-f]+$/.test(match) ? match : "index", turn: Number(query.get("turn")) || 1 };
}

function draw(tree) {
  patch(surface, drawn, tree);
  drawn = tree;
}

function show() {
  const { name, turn } = place();
  const back = ["p", {}, [["a", { href: "#" }, ["← Leaderboard"]]]];
  const page = pages.get(name);
  if (!page) {
    const onerror = () => draw([back, ["p", {}, ["This site has no such match."]]]);
    document.head.append(Object.assign(document.createElement("script"), { src: `page-${name}.js`, onerror }));
  } else if (name === "index") {
    document.title = page.title;
    draw([["h1", {}, [page.title]], page.content]);
  } else {
    const at = Math.min(Math.max(Math.floor(turn), 1), page.frames.length);
    const [board, panel] = page.frames[at - 1];
    const sides = ["div", { class: "split" }, [["div", {}, [board, page.rules]], panel]];
    draw([back, page.heading, stepper(at, page.frames.length), page.chips, sides]);
    surface.querySelector("input").value = at;
    surface.querySelectorAll(".chip").forEach((chip, n) => chip.classList.toggle("current", n === at - 1));
    surface.querySelectorAll(".follow").forEach(follow);
  }
}

function stepper(at, last) {
  const button = (text, by, isOff) => ["button", { "data-by": by, ...(isOff && { disabled: "" }) }, [text]];
  const slider = ["input", { type: "range", min: 1, max: last, "aria-label": "Turn" }, []];
  return ["div", { class: "stepper" }, [button("← Back", -1, at === 1), button("Next →", 1, at === last), slider]];
}

function goTo(turn) {
  const { name } = place();
  if (turn < 1 || !(turn <= pages.get(name)?.frames?.length)) return;
  history.replaceState(null, "", `#match=${name}&turn=${turn}`);
  show();
}

surface.oninput = (event) => goTo(Number(event.target.value));
surface.onclick = (event) => {
  const { by } = event.target.dataset;
  if (by) goTo(place().turn + Number(by));
  const link = event.target.closest('a[href^="#match="]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const query = new URLSearchParams(link.hash.slice(1));
  if (query.has("turn")) return goTo(Number(query.get("turn")));
  location.hash = `match=${query.get("match")}`;
  scrollTo(0, 0);
};
onkeydown = (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!by || event.altKey || event.metaKey || place().name === "index") return;
  event.preventDefault();
  goTo(place().turn + by);
};
onhashchange = show;
show();
