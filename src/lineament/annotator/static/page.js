"use strict";
// The labelling page. Names from the user's files only ever become text, never markup.

const $ = (id) => document.getElementById(id);
const view = new View($("canvas"));
const page = {
  project: null, item: null, labels: null, revision: 0, chosen: 0,
  past: [], future: [], ruler: null, drag: null, ellipses: true, unsaved: false,
};

async function ask(method, path, body) {
  const response = await fetch(`api/${path}${location.search}`, { method, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

// Steps run one at a time, so that saves reach the server in order and never outlive their image.
let queue = Promise.resolve(), waiting = 0;
function enqueue(step) {
  waiting += 1;
  document.body.dataset.busy = "true";
  queue = queue.then(step).catch(fail).finally(() => {
    waiting -= 1;
    document.body.dataset.busy = String(waiting > 0);
    render();
  });
}

async function fail(error) {
  if (error.status === 409) await refresh().then(() => open(page.item)).catch(() => {});
  say(error.status ? error.message : "The server does not answer. Start it again, and open its new address.", true);
}

function say(text, isError = false) {
  $("message").textContent = text;
  $("message").className = isError ? "error" : "";
}

const defining = () => !page.project.scheme;
const names = () => (defining() ? page.labels.names : page.project.scheme.points);
const without = (list, index) => list.filter((other) => other !== index);

function kindOf(index) {
  const { points, placed, missing } = page.labels;
  if (missing.includes(index)) return "missing";
  if (points[index][0] === null) return "unplaced";
  return defining() || placed.includes(index) ? "pinned" : "proposed";
}

async function refresh() {
  const before = page.project, project = (page.project = await ask("GET", "project"));
  $("title").textContent = project.name;
  const done = project.items.filter((item) => item.status === "accepted").length;
  $("progress").textContent = `${done} of ${project.items.length} accepted`;
  const error = project.error_px ? `Error on held-out images: ${project.error_px.toFixed(1)} px.` : "";
  $("learning").textContent = project.problem || `${project.training ? "Learning… " : ""}${error}`;
  if (JSON.stringify(before?.items) !== JSON.stringify(project.items)) {
    const options = document.createDocumentFragment();
    for (const { name, object, status } of project.items) {
      const mark = { accepted: "✓ ", edited: "• ", new: "" }[status];
      const text = `${mark}${name}${object ? ` (${object + 1})` : ""}`;
      options.append(Object.assign(new Option(text), { className: status }));
    }
    $("items").replaceChildren(options);
    $("items").selectedIndex = page.item ?? -1;
  }
  if (!before) $("format").append(...project.formats.map((name) => new Option(name, name, false, name === "tps")));
  return before && before.model !== project.model;
}

async function open(item) {
  const image = Object.assign(new Image(), { src: `api/items/${item}/image${location.search}` });
  const changed = item !== page.item || !view.image;
  const [labels] = await Promise.all([ask("GET", `items/${item}`), changed && image.decode().catch(() => {})]);
  if (changed) view.show(image.naturalWidth ? image : null);
  const kept = page.project.definition?.item === item ? page.project.definition : { names: [], points: [] };
  Object.assign(page, { item, revision: labels.revision, past: [], future: [], ruler: null, unsaved: false });
  page.labels = defining() ? { ...labels, ...kept } : labels;
  page.chosen = 0;
  chooseUnplaced();
  $("items").selectedIndex = item;
  if (!view.image) say("This image cannot be read.", true);
  else if (defining()) say("Click each landmark in turn, and name it on the right if you like.");
  else if (labels.accepted) say("Accepted. A change is a draft until you accept again.");
  else if (!labels.covariance) say("Click to place each point in turn. The model will help once one image is accepted.");
  else if (labels.confidence < 0.5) say("The model is unsure here. Put two points right, far apart, and the rest will follow.");
  else say("Drag the points that are wrong, and then accept.");
}

async function openNext(after) {
  const { item } = await ask("POST", "next", { after });
  await refresh();
  await open(item ?? page.item ?? 0);
  if (item === null) say("Everything is accepted. Export the labels on the right.");
}

function chooseUnplaced() {
  const index = page.labels.points.findIndex((_, at) => kindOf(at) === "unplaced");
  if (index >= 0) page.chosen = index;
}

async function refit() {
  if (defining()) return;
  const labels = page.labels, fit = await ask("POST", `items/${page.item}/refit`, labels);
  // The pointer may have moved on meanwhile, and pins are the user's alone.
  labels.points = labels.points.map((point, at) => (labels.placed.includes(at) ? point : fit.points[at]));
  labels.covariance = fit.covariance;
}

async function save(accepted = false) {
  page.unsaved = true;
  if (defining()) await ask("PUT", "definition", { ...page.labels, item: page.item, done: accepted });
  else {
    const body = { ...page.labels, accepted, revision: page.revision };
    page.revision = (await ask("PUT", `items/${page.item}`, body)).revision;
  }
  page.unsaved = false;
}

function remember() {
  page.past.push(structuredClone(page.labels));
  page.future = [];
}

function change(edit, refitting = true) {
  enqueue(async () => {
    remember();
    edit(page.labels, page.chosen);
    if (refitting) await refit();
    await save();
  });
}

function pin(labels, index, point) {
  labels.points[index] = point;
  labels.placed = [...without(labels.placed, index), index];
  labels.missing = without(labels.missing, index);
}

function travel(from, to) {
  enqueue(async () => {
    if (!page[from].length) return;
    page[to].push(page.labels);
    page.labels = page[from].pop();
    chooseUnplaced();
    await save();
  });
}

function choose(index) {
  const count = page.labels.points.length;
  if (!count) return;
  page.chosen = (index + count) % count;
  if (kindOf(page.chosen) !== "unplaced") view.reveal(page.labels.points[page.chosen]);
  render();
}

const actions = {
  accept: () => enqueue(async () => {
    const wasDefining = defining();
    await save(true);
    if (wasDefining) await refresh().then(() => open(page.item));
    else await openNext(null);
  }),
  skip: () => enqueue(() => openNext(page.item)),
  undo: () => travel("past", "future"),
  redo: () => travel("future", "past"),
  unpin: () => change((labels, index) => {
    if (defining()) for (const list of [labels.points, labels.names]) list.splice(index, 1);
    else if (!page.project.model) labels.points[index] = [null, null];
    labels.placed = without(labels.placed, index);
    labels.missing = without(labels.missing, index);
  }),
  missing: () => defining() || change((labels, index) => {
    labels.missing = labels.missing.includes(index) ? without(labels.missing, index) : [...labels.missing, index];
    labels.placed = without(labels.placed, index);
    chooseUnplaced();
  }, false),
  ruler: () => {
    if (defining()) return;
    page.ruler = page.ruler ? null : [];
    say(page.ruler ? "Click both ends of a known length." : "");
    render();
  },
  whole: () => { view.fit(); render(); },
  another: () => enqueue(async () => {
    const { item } = await ask("POST", `items/${page.item}/another`);
    await refresh();
    await open(item);
  }),
  export: () => enqueue(async () => {
    say("Exporting…");
    const { path } = await ask("POST", "export", { format: $("format").value, proposals: $("proposals").checked });
    say(`Saved ${path}`);
  }),
};
actions.defined = actions.accept;
for (const [id, action] of Object.entries(actions)) {
  $(id).onclick = () => { action(); $("canvas").focus(); };
}
$("items").onchange = () => {
  const item = $("items").selectedIndex;
  enqueue(() => open(item));
};

$("measure").onsubmit = (event) => {
  event.preventDefault();
  const [[x, y], [u, v]] = page.ruler;
  const scale = Number($("length").value.replace(",", ".")) / Math.hypot(x - u, y - v);
  if (!(scale > 0 && scale < Infinity)) return say("Give a length above 0, between two different places.", true);
  page.ruler = null;
  change((labels) => { labels.scale = scale; }, false);
  if ($("everywhere").checked) enqueue(() => ask("PUT", "scale", { scale }).then(refresh));
  say("The scale is set.");
  $("canvas").focus();
};

const placeOf = (event) => [event.offsetX, event.offsetY];
$("canvas").oncontextmenu = (event) => event.preventDefault();
$("canvas").onwheel = (event) => {
  event.preventDefault();
  view.zoomAbout(Math.exp(-event.deltaY / (event.deltaMode ? 15 : 500)), placeOf(event));
  render();
};

$("canvas").onpointerdown = (event) => {
  if (!page.labels) return;
  const placing = page.ruler || event.shiftKey || event.button === 1;
  const index = placing ? null : view.nearest(page.labels.points, placeOf(event));
  if (event.button === 2) {
    if (index !== null) { page.chosen = index; actions.unpin(); }
    return;
  }
  page.drag = { index, from: placeOf(event), last: placeOf(event), moved: false, item: page.item };
  $("canvas").setPointerCapture(event.pointerId);
};

$("canvas").onpointermove = (event) => {
  const drag = page.drag, [x, y] = placeOf(event);
  if (!drag || drag.item !== page.item) return;
  if (!drag.moved && Math.hypot(x - drag.from[0], y - drag.from[1]) < (drag.index === null ? 4 : 1)) return;
  if (drag.index === null) {
    view.x += x - drag.last[0];
    view.y += y - drag.last[1];
  } else {
    if (!drag.moved) remember();
    page.chosen = drag.index;
    pin(page.labels, drag.index, view.toImage([x, y]));
    if (!waiting) enqueue(refit);
  }
  Object.assign(drag, { last: [x, y], moved: true });
  render();
};

$("canvas").onpointerup = $("canvas").onpointercancel = (event) => {
  const drag = page.drag, point = view.toImage(placeOf(event));
  page.drag = null;
  if (!drag || drag.item !== page.item) return;
  if (drag.moved) {
    if (drag.index !== null) enqueue(() => refit().then(() => save()));
  } else if (event.button === 0) click(drag.index, point, event.shiftKey);
};

function click(index, point, forced) {
  if (page.ruler) {
    page.ruler = [...(page.ruler.length === 1 ? page.ruler : []), point];
    render();
    if (page.ruler.length === 2) $("length").focus();
  } else if (index !== null) choose(index);
  else if (defining()) {
    change((labels) => {
      let number = labels.names.length + 1;
      while (labels.names.includes(String(number))) number += 1;
      page.chosen = labels.points.push(point) - 1;
      labels.names.push(String(number));
    });
  } else {
    enqueue(async () => {
      if (!forced && kindOf(page.chosen) !== "unplaced") return;
      remember();
      pin(page.labels, page.chosen, point);
      await refit();
      chooseUnplaced();
      await save();
    });
  }
}

function nudge(right, down) {
  const step = Math.min(1, 2 / view.zoom);
  change((labels, index) => {
    const [x, y] = labels.points[index] ?? [null];
    if (x !== null) pin(labels, index, [x + right * step, y + down * step]);
  });
}

function zoom(factor) {
  const point = page.labels.points[page.chosen], { clientWidth, clientHeight } = $("canvas");
  view.zoomAbout(factor, point?.[0] != null ? view.toScreen(point) : [clientWidth / 2, clientHeight / 2]);
  render();
}

function chooseLeastSure() {
  const spreads = (page.labels.covariance ?? []).map((c, at) => (kindOf(at) === "proposed" ? c[0][0] + c[1][1] : 0));
  if (spreads.length) choose(spreads.indexOf(Math.max(...spreads)));
}

const step = (by) => enqueue(() => open((page.item + by + page.project.items.length) % page.project.items.length));
const keys = {
  enter: actions.accept, s: actions.skip, u: actions.unpin, delete: actions.unpin, m: actions.missing,
  r: actions.ruler, escape: () => page.ruler && actions.ruler(), f: actions.whole, w: chooseLeastSure,
  e: () => { page.ellipses = !page.ellipses; render(); },
  "[": () => choose(page.chosen - 1), "]": () => choose(page.chosen + 1),
  "+": () => zoom(1.5), "=": () => zoom(1.5), "-": () => zoom(1 / 1.5),
  arrowleft: () => nudge(-1, 0), arrowright: () => nudge(1, 0), arrowup: () => nudge(0, -1), arrowdown: () => nudge(0, 1),
  pageup: () => step(-1), pagedown: () => step(1),
};
document.onkeydown = (event) => {
  if (!page.labels || event.altKey || event.target.matches("input, select, button, summary")) return;
  const key = event.key.toLowerCase(), history = { z: event.shiftKey ? actions.redo : actions.undo, y: actions.redo };
  const action = event.ctrlKey || event.metaKey ? history[key] : keys[key];
  // A held Enter would accept images that no one has looked at.
  if (!action || (event.repeat && key === "enter")) return;
  event.preventDefault();
  action();
};

function renderPoints(kinds) {
  const list = $("points");
  if (list.contains(document.activeElement) && list.children.length === kinds.length) return;
  list.replaceChildren(...names().map((name, index) => {
    const row = Object.assign(document.createElement("li"), {
      className: `${kinds[index]}${index === page.chosen ? " chosen" : ""}`,
    });
    if (defining()) {
      const onchange = ({ target }) => change((labels) => { labels.names[index] = target.value.trim(); });
      row.append(Object.assign(document.createElement("input"), { value: name, onchange }));
    } else Object.assign(row, { textContent: name, onpointerdown: () => choose(index) });
    return row;
  }));
}

function render() {
  if (!page.labels) return;
  const { points, covariance } = page.labels, kinds = points.map((_, index) => kindOf(index));
  view.draw({
    points, kinds, names: names(), covariance: page.ellipses && covariance, chosen: page.chosen,
    outline: page.project.scheme?.outline ?? [], ruler: page.ruler ?? [],
  });
  renderPoints(kinds);
  const scale = page.labels.scale ?? page.project.scale;
  $("scale").textContent = scale ? `Scale: ${Number(scale.toPrecision(6))} a pixel` : "No scale";
  $("saved").textContent = !page.unsaved ? "Saved" : waiting ? "Saving…" : "Not saved";
  $("saved").className = !waiting && page.unsaved ? "error" : "";
  $("measure").hidden = page.ruler?.length !== 2;
  $("defined").hidden = !defining();
  for (const id of ["accept", "missing", "ruler", "another", "export"]) $(id).disabled = defining();
  $("undo").disabled = !page.past.length;
  $("redo").disabled = !page.future.length;
}

// A new model's proposal replaces the old one only while the user has not touched it.
setInterval(() => waiting || page.drag || enqueue(async () => {
  const untouched = () => !page.past.length && !page.revision && !page.labels.accepted && !page.drag && !page.ruler;
  if ((await refresh()) && untouched()) await open(page.item);
}), 1500);
window.onresize = render;
window.onbeforeunload = (event) => { if (page.unsaved) event.preventDefault(); };
enqueue(async () => {
  await refresh();
  await (page.project.definition ? open(page.project.definition.item) : openNext(null));
  $("canvas").focus();
});
