import { draw } from "./drawing.js";
import { Follower } from "./follower.js";

const LONGEST_SIDE = { video: 960, photo: 2048 }; // px. Larger pictures are reduced.
const RECENT = 30; // Frames over which the rate is taken.
const CAMERA_FAULTS = {
  NotAllowedError: "The camera was refused. Allow it in the browser's settings, or open a file.",
  NotFoundError: "No camera was found. Plug one in, or open a file.",
  NotReadableError: "The camera cannot be read. Another program may be using it.",
};

const [camera, file, message, view, rate] = ["camera", "file", "message", "view", "rate"].map(
  (id) => document.getElementById(id),
);
const context = view.getContext("2d", { willReadFrequently: true });
let follower;
let video = null; // The one that is playing.
let choice = 0; // Counts the user's choices, so that a slow one cannot overtake a later one.
let recent = [];

async function show(source, width, height, longestSide) {
  const scale = Math.min(longestSide / Math.max(width, height), 1);
  [view.width, view.height] = [width, height].map((side) => Math.ceil(side * scale));
  context.drawImage(source, 0, 0, view.width, view.height);
  const pixels = context.getImageData(0, 0, view.width, view.height);
  const began = performance.now();
  const result = await follower.update(pixels);
  recent = [...recent.slice(1 - RECENT), { began, took: performance.now() - began }];
  draw(context, result);
  report(result.points.dims[0], result.pupils ? "face" : "object");
}

function report(count, noun) {
  const took = recent.map((frame) => frame.took).sort((a, b) => a - b);
  const parts = [
    `${count} ${noun}${count === 1 ? "" : "s"}`,
    `${took[took.length >> 1].toFixed(1)} ms in the model`,
  ];
  if (recent.length > 1) {
    const seconds = (recent.at(-1).began - recent[0].began) / 1000;
    parts.push(`${((recent.length - 1) / seconds).toFixed(0)} frames a second`);
  }
  rate.textContent = parts.join(", ");
}

/** Ends whatever is playing, and gives a test of whether this choice is still the latest. */
function choose() {
  if (video) {
    video.pause();
    video.srcObject?.getTracks().forEach((track) => track.stop());
    URL.revokeObjectURL(video.src);
  }
  video = null;
  recent = [];
  message.textContent = rate.textContent = "";
  follower.forget();
  const mine = ++choice;
  return () => mine === choice;
}

async function play(source, isLatest) {
  const playing = Object.assign(document.createElement("video"), source);
  video = Object.assign(playing, { muted: true, loop: true, playsInline: true });
  await playing.play();
  if (!playing.videoWidth) {
    throw new Error("it has no picture");
  }
  const next = async () => {
    if (!isLatest()) {
      return;
    }
    try {
      await show(playing, playing.videoWidth, playing.videoHeight, LONGEST_SIDE.video);
      playing.requestVideoFrameCallback(next);
    } catch (error) {
      message.textContent = `The model has stopped: ${error.message ?? error}`;
    }
  };
  playing.requestVideoFrameCallback(next);
}

async function useCamera() {
  const isLatest = choose();
  if (!navigator.mediaDevices) {
    message.textContent = "A browser offers its camera only to pages on HTTPS or on 127.0.0.1.";
    return;
  }
  try {
    const stream = await navigator.mediaDevices.getUserMedia({ video: { width: 640, height: 480 } });
    if (!isLatest()) {
      stream.getTracks().forEach((track) => track.stop());
      return;
    }
    stream.getVideoTracks()[0].onended = () => (message.textContent = "The camera has stopped.");
    await play({ srcObject: stream }, isLatest);
  } catch (error) {
    if (isLatest()) {
      message.textContent = CAMERA_FAULTS[error.name] ?? `The camera cannot start: ${error.message}`;
    }
  }
}

async function useFile() {
  const [chosen] = file.files;
  if (!chosen) {
    return;
  }
  const isLatest = choose();
  file.value = ""; // So that the same file can be chosen again.
  try {
    if (!chosen.type.startsWith("image/")) {
      await play({ src: URL.createObjectURL(chosen) }, isLatest);
      return;
    }
    const photo = await createImageBitmap(chosen);
    if (isLatest()) {
      await show(photo, photo.width, photo.height, LONGEST_SIDE.photo);
    }
  } catch {
    if (isLatest()) {
      message.textContent = `This browser cannot show ${chosen.name} as a video or a photo.`;
    }
  }
}

try {
  follower = await Follower.load("model.onnx");
  camera.onclick = useCamera;
  file.onchange = useFile;
  camera.disabled = file.disabled = false;
  rate.textContent = "Ready.";
} catch (error) {
  message.textContent = error.message;
  rate.textContent = "";
}
