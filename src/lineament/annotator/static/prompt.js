// The line under the image, which says what to do next.

import { counted } from "./dom.js";
import { counts } from "./list.js";
import { chosenShape, editable, editing, ids, kindOf, labelOf, nextUnplaced, state, surveying, unplaced } from "./state.js";

const UNSURE = 0.5;

function whileEditing(shape) {
  if (!ids().length) return "Click each landmark in turn. You can name, add, reorder and delete them at any time.";
  if (kindOf(shape, state.landmark) === "unplaced") return `Click where point ${labelOf(state.landmark)} is.`;
  const end = shape?.accepted ? "press Done" : "press Accept";
  return `${counted(ids().length, "landmark")} so far. Click to add another, or ${end} if these are all.`;
}

function whilePlacing(shape) {
  const landmark = kindOf(shape, state.landmark) === "unplaced" ? state.landmark : null;
  if (!landmark) return `Point ${labelOf(nextUnplaced())} has no place yet. Click where it is.`;
  const click = `Click where point ${labelOf(landmark)} is, or press M if it is missing.`;
  if (shape?.accepted) return `This was accepted before a landmark was added. ${click}`;
  if (state.study.model) return click;
  if (state.study.learning && counts.accepted) return `${click} A model is being trained, and will propose the rest in a moment.`;
  return counts.accepted ? click : `${click} Once an image is accepted, a model proposes the points.`;
}

function whenDone(text) {
  const left = counts.new + counts.draft + counts.incomplete + counts.conflict;
  if (left) return `${text} Enter goes on to the next.`;
  return `${text} ${counts.lost ? "Only labels with no image are left: see the top of the list." : "Every image is done: Export is at the lower left."}`;
}

export function prompt() {
  const { image, study, tool } = state;
  const shape = chosenShape();
  if (!editable() || state.conflict || state.offline || state.ruler.length > 1) return "";
  if (tool === "ruler") return `Click ${state.ruler.length ? "the other" : "one"} end of a known length. Escape cancels.`;
  if (tool === "box") return "Drag a box around the object. Escape cancels.";
  if (editing()) return whileEditing(shape);
  if (image.rival && image.status === "conflict") return "Exports have the version made here, until you take the other.";
  if (image.original) return "Enter goes on to the next image.";
  if (image.empty) return whenDone("You said that this image holds nothing.");
  if (!shape && study.model) {
    return `${image.touched ? "There is no object here" : "The model finds nothing"}. Press Enter if that is right, or N to add one.`;
  }
  if (!shape) return "There is no object here. Press Enter if that is right, or click its first point.";
  if (surveying()) {
    return `There are ${image.shapes.length} objects. Enter visits each in turn, Shift+Enter accepts all, and N adds one.`;
  }
  if (unplaced(shape).length) return whilePlacing(shape);
  if (shape.accepted) return whenDone("Accepted. A point that you move is saved and exported as moved.");
  const outside = study.source && !image.listed ? ` That adds this image to the exports of ${study.source}.` : "";
  if (shape.confidence < UNSURE) {
    return "The model is unsure here. Put two points right, far apart, and the rest follow. Press X if the image holds nothing.";
  }
  return `Drag any point that is wrong, and then accept.${outside}`;
}
