// What can be done to one point, and to the list of landmarks.

import { newId } from "./dom.js";
import { change } from "./saving.js";
import { chooseUnplaced, chosenShape, editable, editing, ids, kindOf, labelOf, state } from "./state.js";
import { inputHere } from "./steps.js";
import { view } from "./view.js";

export const blankShape = (id = newId()) => ({ id, points: {}, placed: [], missing: [], accepted: false });
const without = (list, item) => list.filter((other) => other !== item);

// The shape in `image`, which another tab may have deleted.
export function shapeIn(image, shape) {
  if (!image.shapes.some(({ id }) => id === shape.id)) image.shapes.push(structuredClone(shape));
  image.empty = false;
  return image.shapes.find(({ id }) => id === shape.id);
}

export function pin(shape, landmark, point) {
  shape.points[landmark] = point;
  shape.placed = [...without(shape.placed, landmark), landmark];
  shape.missing = without(shape.missing, landmark);
}

function onPoint(verb, shape, landmark, edit) {
  state.surveying = false;
  return {
    what: `${verb} point ${labelOf(landmark)} of ${state.image.name}`,
    apply: (image) => edit(shapeIn(image, shape)),
    refit: shape.id,
  };
}

const hasPoint = () => editable() && chosenShape() && state.landmark;

export function move(shapeId, landmark, point) {
  return change(() => {
    Object.assign(state, { shapeId, landmark });
    return hasPoint() && onPoint("Move", chosenShape(), landmark, (shape) => pin(shape, landmark, point));
  });
}

// A click on the background places the next point that has no place, or else defines another.
export function place(point, forced) {
  change(() => {
    if (!editable()) return null;
    if (!chosenShape() && !editing() && state.study.model) return null;
    const shape = chosenShape() ?? blankShape();
    state.shapeId = shape.id;
    if (!forced && !editing()) chooseUnplaced();
    const landmark = state.landmark;
    if (landmark && (forced || kindOf(shape, landmark) === "unplaced")) {
      return { ...onPoint("Place", shape, landmark, (own) => pin(own, landmark, point)), after: chooseUnplaced };
    }
    return editing() && added((image, id) => pin(shapeIn(image, shape), id, point));
  });
}

export function nudge(right, down) {
  const step = Math.min(1, 2 / view.zoom);
  change(() => {
    const landmark = state.landmark;
    const from = hasPoint() && chosenShape().points[landmark];
    if (!from) return null;
    const to = [from[0] + right * step, from[1] + down * step];
    return onPoint("Nudge", chosenShape(), landmark, (shape) => pin(shape, landmark, to));
  });
}

export function unpin() {
  change(() => {
    const landmark = state.landmark;
    return hasPoint() && onPoint("Unpin", chosenShape(), landmark, (shape) => {
      shape.missing = without(shape.missing, landmark);
      if (shape.accepted) return;
      shape.placed = without(shape.placed, landmark);
      delete shape.points[landmark];
    });
  });
}

export function toggleMissing() {
  change(() => {
    if (!hasPoint()) return null;
    const landmark = state.landmark;
    const marking = kindOf(chosenShape(), landmark) !== "missing";
    const planned = onPoint(marking ? "Mark missing" : "Restore", chosenShape(), landmark, (shape) => {
      shape.missing = [...without(shape.missing, landmark), ...(marking ? [landmark] : [])];
    });
    return { ...planned, refit: null, after: chooseUnplaced };
  });
}

export function choose(pick) {
  inputHere(() => {
    state.landmark = pick() ?? state.landmark;
    const point = chosenShape()?.points[state.landmark];
    if (point) view.reveal(point);
  });
}

export const chooseNeighbour = (by) => choose(() => ids().at((ids().indexOf(state.landmark) + by) % ids().length));

export function chooseLeastSure() {
  choose(() => {
    const shape = chosenShape();
    const spread = (id) => (shape.covariance?.[id] ? shape.covariance[id][0][0] + shape.covariance[id][1][1] : 0);
    return ids().filter((id) => kindOf(shape, id) === "proposed").sort((a, b) => spread(b) - spread(a))[0];
  });
}

function added(also = () => {}) {
  const id = newId();
  state.editing = true;
  return {
    what: "Add a landmark",
    apply: (image) => {
      const { ids: all, names } = image.landmarks;
      const firstCurve = names.findIndex((name) => /^curve\d+_\d+$/.test(name));
      const at = firstCurve < 0 ? all.length : firstCurve;
      all.splice(at, 0, id);
      names.splice(at, 0, "");
      state.landmark = id;
      also(image, id);
    },
  };
}

export const addLandmark = () => change(() => added());

function onLandmark(verb, landmark, edit) {
  change(() => ({
    what: `${verb} landmark ${labelOf(landmark)}`,
    apply: ({ landmarks }) => {
      const at = landmarks.ids.indexOf(landmark);
      if (at >= 0) edit(landmarks, at);
    },
  }));
}

export function renameLandmark(landmark, name) {
  onLandmark("Rename", landmark, ({ names }, at) => (names[at] = name));
}

export function deleteLandmark(landmark) {
  onLandmark("Delete", landmark, (lists, at) => Object.values(lists).forEach((list) => list.splice(at, 1)));
}

export function shiftLandmark(landmark, by) {
  onLandmark("Reorder", landmark, (lists, at) => {
    state.landmark = landmark;
    for (const list of Object.values(lists)) list.splice(Math.max(at + by, 0), 0, ...list.splice(at, 1));
  });
}
