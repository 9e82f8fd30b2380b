// Builds the tree that markup.py describes. Strings only ever become text nodes.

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

// Keeps a scrolling box on its current item, or else at its end.
function follow(box) {
  const top = box.querySelector(".current")?.offsetTop ?? box.scrollHeight;
  const inSight = top >= box.scrollTop && top + 26 <= box.scrollTop + box.clientHeight;
  if (!inSight) box.scrollTop = top - box.clientHeight / 2;
}
