// What the page knows, and the questions that every part asks of it.

export const state = {
  study: null, // The server's overview.
  lines: new Map(), // The list of images, by key.
  image: null, // The open image, with the landmarks and its shapes.
  shapeId: null,
  landmark: null,
  starts: {}, // By shape: its points as they were proposed, from which every refit begins.
  skipped: [],
  editing: false, // Whether the landmarks are being edited.
  tool: null, // "ruler" or "box".
  ruler: [],
  drag: null,
  carried: null, // Lost labels for which an image is being chosen.
  ellipses: true,
  message: null, // Said in place of the prompt, until the next action.
  unsaved: 0,
  unseen: false, // What is shown came up too lately to have been looked at.
  surveying: false, // An image with several objects is shown whole, and none has been visited yet.
  conflict: null,
  offline: null,
};

let draw = () => {};
export const render = () => draw();
export const renderWith = (renderer) => (draw = renderer);

export function say(text, isError = false) {
  state.message = { text, isError };
  render();
}

export const stopped = () => Boolean(!state.image || state.conflict || state.offline);
export const ids = () => state.image.landmarks.ids;
export const editing = () => state.editing || !ids().length;
export const chosenShape = () => state.image.shapes.find((shape) => shape.id === state.shapeId);

export const surveying = () => state.surveying && state.image.shapes.length > 1;

export function editable() {
  const image = state.image;
  return Boolean(image.picture) && !image.unreadable && !image.removed && !state.carried;
}

export function kindOf(shape, landmark) {
  if (shape?.missing.includes(landmark)) return "missing";
  if (!shape?.points[landmark]) return "unplaced";
  return shape.placed.includes(landmark) ? "placed" : "proposed";
}

export function unplaced(shape, image = state.image) {
  return image.landmarks.ids.filter((landmark) => kindOf(shape, landmark) === "unplaced");
}

export function labelOf(landmark) {
  const place = ids().indexOf(landmark);
  const name = state.image.landmarks.names[place];
  return name ? `${place + 1} (${name})` : `${place + 1}`;
}

// The next landmark that needs a place, from the chosen one on.
export function nextUnplaced() {
  const waiting = unplaced(chosenShape());
  const from = ids().indexOf(state.landmark);
  return waiting.find((id) => ids().indexOf(id) >= from) ?? waiting[0];
}

export function chooseUnplaced() {
  state.landmark = nextUnplaced() ?? state.landmark;
}
