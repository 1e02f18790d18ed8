// All that an application needs: hand each frame to the model, with the last frame's points.

const RUNTIME = "./runtime/ort.wasm.min.mjs"; // With a bundler: "onnxruntime-web/wasm".
const NO_RUNTIME =
  "ONNX Runtime cannot start. The folder runtime beside this page needs all three of its files, " +
  "as serve.py --publish writes them.";
const SEARCH_EVERY = 1000; // ms between looks for newcomers.

export class Follower {
  #ort;
  #session;
  #noBoxes;
  #noPoints;
  #previous;
  #searchedAt = -Infinity;

  /** Throws an Error whose message can be shown as it is. */
  static async load(url) {
    const response = await fetch(url).catch(() => null);
    if (!response?.ok) {
      throw new Error(`There is no ${url} beside this page. Run: lineament export open68 -o ${url}`);
    }
    const ort = await import(RUNTIME).catch(() => {
      throw new Error(NO_RUNTIME);
    });
    ort.env.wasm.numThreads = 1;
    const bytes = await response.arrayBuffer();
    const session = await ort.InferenceSession.create(bytes).catch((error) => {
      if (String(error).includes("no available backend")) {
        throw new Error(NO_RUNTIME);
      }
    });
    if (!session?.inputNames.includes("previous")) {
      throw new Error(`${url} is damaged, or was not written by lineament export. Export it again.`);
    }
    return new Follower(ort, session);
  }

  constructor(ort, session) {
    const [, count] = session.outputMetadata.find(({ name }) => name === "points").shape;
    this.#ort = ort;
    this.#session = session;
    this.#noBoxes = new ort.Tensor("float32", [], [0, 4]);
    this.#noPoints = new ort.Tensor("float32", [], [0, count, 2]);
    this.forget();
  }

  /** Before a picture that does not follow from the last one. */
  forget() {
    this.#previous = this.#noPoints;
  }

  /** The model's outputs, by name, for a canvas's ImageData. */
  async update({ data, width, height }) {
    const now = performance.now();
    if (now - this.#searchedAt >= SEARCH_EVERY) {
      this.#searchedAt = now;
      this.forget();
    }
    const bytes = new Uint8Array(data.buffer, data.byteOffset, data.length);
    const image = new this.#ort.Tensor("uint8", bytes, [height, width, 4]);
    const result = await this.#session.run({ image, boxes: this.#noBoxes, previous: this.#previous });
    this.#previous = result.points;
    return result;
  }
}
