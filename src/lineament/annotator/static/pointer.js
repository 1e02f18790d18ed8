// The mouse, a trackpad and touch.

import { $ } from "./dom.js";
import { addInBox } from "./objects.js";
import { move, pin, place, unpin } from "./points.js";
import { addRulerEnd } from "./ruler.js";
import { refitted } from "./saving.js";
import { askOnce } from "./server.js";
import { chosenShape, editable, editing, ids, kindOf, labelOf, render, say, state, stopped, unplaced } from "./state.js";
import { inputHere } from "./steps.js";
import { boundsOf, view } from "./view.js";

const GRAB = 12; // CSS pixels, as are the next three.
const GRAB_WHILE_PLACING = 5;
const SLIP = 4; // A press that moves less than this is a click; or if it is held, half of it.
const LEAST_BOX = 10;
const NOTCH = 50; // A mouse wheel moves at least this far at once, and only up and down.
const HELD_MS = 400;
const DOUBLE_CLICK_MS = 400;
const GESTURE_GAP_MS = 200;

const canvas = $("canvas");
const pointers = new Map();
const placeOf = (event) => [event.offsetX, event.offsetY];
const distance = ([x, y], [u, v]) => Math.hypot(x - u, y - v);

function nearest(place, within) {
  let best = null;
  for (const shape of state.image.shapes) {
    for (const landmark of ids().filter((id) => shape.points[id])) {
      // Where objects overlap, the chosen one is meant.
      const apart = distance(view.toScreen(shape.points[landmark]), place) + (shape.id === state.shapeId ? 0 : 2);
      if (apart < (best?.apart ?? within)) best = { shape, landmark, apart };
    }
  }
  return best;
}

function chooseGrabbed({ shape, landmark }) {
  inputHere(() => Object.assign(state, { shapeId: shape.id, landmark }));
}

function press(event) {
  const from = placeOf(event);
  pointers.set(event.pointerId, from);
  canvas.setPointerCapture(event.pointerId);
  state.drag = null;
  if (!state.image || pointers.size > 1) return;
  const free = stopped() || state.tool || event.shiftKey || event.button === 1;
  const grabbed = free ? null : nearest(from, GRAB);
  if (event.button !== 2) {
    const box = state.tool === "box" && event.button === 0 && !stopped();
    state.drag = { grabbed, box, from, last: from, moved: false, began: event.timeStamp };
  } else if (grabbed) {
    chooseGrabbed(grabbed);
    unpin();
  }
}

function pinch(event) {
  const before = pointers.get(event.pointerId);
  const other = [...pointers].find(([id]) => id !== event.pointerId)[1];
  const now = placeOf(event);
  view.pan((now[0] - before[0]) / 2, (now[1] - before[1]) / 2);
  const middle = [(now[0] + other[0]) / 2, (now[1] + other[1]) / 2];
  view.zoomAbout(Math.max(distance(now, other), 1) / Math.max(distance(before, other), 1), middle);
}

// The dragged shape is a copy, so nothing changes until the release.
function dragPoint(drag, [x, y]) {
  const { shape, landmark } = drag.grabbed;
  const [fromX, fromY] = shape.points[landmark];
  drag.shape ??= structuredClone(shape);
  drag.point = [fromX + (x - drag.from[0]) / view.zoom, fromY + (y - drag.from[1]) / view.zoom];
  pin(drag.shape, landmark, drag.point);
  if (drag.fitting || shape.accepted || !state.study.model) return;
  drag.fitting = askOnce("refit", refitted(drag.shape)).then((fitted) => {
    pin(fitted, landmark, drag.point);
    Object.assign(drag, { shape: fitted, fitting: null });
    render();
  }, () => {}); // The release asks again, and says what is wrong.
}

function travel(event) {
  if (!pointers.has(event.pointerId)) return;
  const now = placeOf(event);
  const drag = state.drag;
  const slip = drag?.grabbed && event.timeStamp - drag.began > HELD_MS ? SLIP / 2 : SLIP;
  if (pointers.size === 2) pinch(event);
  else if (drag && !drag.released && (drag.moved || distance(now, drag.from) >= slip)) {
    if (drag.grabbed && editable()) {
      if (!drag.moved) chooseGrabbed(drag.grabbed);
      dragPoint(drag, now);
    } else if (!drag.box) view.pan(now[0] - drag.last[0], now[1] - drag.last[1]);
    Object.assign(drag, { last: now, moved: true });
  }
  pointers.set(event.pointerId, now);
  render();
}

// While a point waits for its place, a click gives it one, however near another point is.
function chooses({ grabbed }) {
  if (!grabbed) return false;
  const waiting = editing() ? kindOf(chosenShape(), state.landmark) === "unplaced" : unplaced(chosenShape()).length;
  if (waiting && grabbed.shape.id === state.shapeId) return false;
  return !(waiting || editing()) || grabbed.apart < GRAB_WHILE_PLACING;
}

const NO_CLICK = { began: -Infinity };
let lastClick = NO_CLICK;
// Two clicks with a key or a button between them, as on to the next image, are no double click.
function forgetClick({ type, target }) {
  if (type === "keydown" || target !== canvas) lastClick = NO_CLICK;
}
addEventListener("keydown", forgetClick, true);
addEventListener("pointerdown", forgetClick, true);

function click(drag, event) {
  const isSecond = drag.began - lastClick.began < DOUBLE_CLICK_MS && distance(drag.from, lastClick.from) < SLIP / 2;
  lastClick = drag;
  if (state.tool === "ruler") addRulerEnd(view.toImage(drag.from));
  else if (state.tool || (isSecond && !event.shiftKey)) return;
  else if (!chooses(drag)) place(view.toImage(drag.from), event.shiftKey);
  else {
    chooseGrabbed(drag.grabbed);
    // If this goes unseen, every later landmark gets the wrong number.
    const advice = 'To add one so near it, zoom in, or first press "Add a landmark".';
    if (editing()) inputHere(() => say(`No landmark was added: that chose point ${labelOf(state.landmark)}. ${advice}`, true));
  }
}

function release(event) {
  const drag = state.drag;
  pointers.delete(event.pointerId);
  if (!drag || drag.released) return;
  state.drag = null;
  if (event.type === "pointercancel") return render();
  if (drag.point) {
    state.drag = Object.assign(drag, { released: true });
    move(drag.shape.id, drag.grabbed.landmark, drag.point).then(() => {
      if (state.drag === drag) state.drag = null;
      render();
    });
  } else if (drag.box) {
    const sides = [0, 1].map((axis) => Math.abs(drag.last[axis] - drag.from[axis]));
    if (Math.min(...sides) >= LEAST_BOX) addInBox(boundsOf([drag.from, drag.last].map((end) => view.toImage(end))));
  } else if (!drag.moved && event.button === 0 && !stopped()) click(drag, event);
  return render();
}

// A pinch on a trackpad arrives as a wheel with Ctrl held. A gesture stays what it began as.
let gesture = { at: -Infinity };
function scroll(event) {
  event.preventDefault();
  const notched = event.deltaMode > 0 || (!event.deltaX && Math.abs(event.deltaY) >= NOTCH);
  gesture = { at: event.timeStamp, zooms: event.timeStamp - gesture.at < GESTURE_GAP_MS ? gesture.zooms : notched };
  if (event.ctrlKey || event.metaKey || gesture.zooms) {
    const divisor = event.deltaMode ? 15 : 100 + 400 * notched;
    view.zoomAbout(Math.exp(-event.deltaY / divisor), placeOf(event));
  } else view.pan(-event.deltaX, -event.deltaY);
  render();
}

// Safari has its own events for a pinch.
let safariScale = 1;
function safariPinch(event) {
  event.preventDefault();
  const { left, top } = canvas.getBoundingClientRect();
  const factor = event.type === "gesturestart" || pointers.size > 1 ? 1 : event.scale / safariScale;
  view.zoomAbout(factor, [event.clientX - left, event.clientY - top]);
  safariScale = event.scale;
  render();
}

export function watchPointer() {
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = press;
  canvas.onpointermove = travel;
  canvas.onpointerup = release;
  canvas.onpointercancel = release;
  canvas.addEventListener("wheel", scroll, { passive: false });
  canvas.addEventListener("gesturestart", safariPinch);
  canvas.addEventListener("gesturechange", safariPinch);
}
