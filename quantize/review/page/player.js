// Play the two sides of an animation on one clock, so that they pause and step together.
//
// An <img> cannot be paused, so `ImageDecoder` decodes the frames on demand. All times are in
// milliseconds.

// Browsers show a frame of at most `MAX_IGNORED_DURATION` for `DEFAULT_DURATION` instead.
const MAX_IGNORED_DURATION = 10;
const DEFAULT_DURATION = 100;
// GIF rounds times to 10 ms. Frames that start within this tolerance of each other are one step.
const TIME_TOLERANCE = 5;
// The limit on the pixels of one side's recent frames, which make a step backward immediate.
const MAX_CACHED_PIXELS = 16_000_000;

/** Return the MIME `type` and the `data` bytes of a base64 data URL. */
function parseDataUrl(dataUrl) {
  const type = dataUrl.slice("data:".length, dataUrl.indexOf(";"));
  const binary = atob(dataUrl.slice(dataUrl.indexOf(",") + 1));
  const data = new Uint8Array(binary.length);
  for (let index = 0; index < data.length; index++) data[index] = binary.charCodeAt(index);
  return { type, data };
}

/**
 * One side of an animation.
 *
 * Frames are decoded in order, and a frame that has left the cache needs a new decoder. Firefox
 * returns the same frame object for a repeated request, even after that frame was closed.
 */
class Track {
  #canvas;
  #file;
  #decoder = null;
  #frameCount = 0;
  #decodedCount = 0;
  #frameIndex = 0;
  // The most recently decoded frames by index, oldest first.
  #cache = new Map();
  // Frame `i` lasts from `#boundaries[i]` to `#boundaries[i + 1]`. Decoding extends the list.
  #boundaries = [0];

  constructor(canvas) {
    this.#canvas = canvas;
  }

  get startTime() {
    return this.#boundaries[this.#frameIndex];
  }

  get endTime() {
    return this.#boundaries[this.#frameIndex + 1];
  }

  get isAtLastFrame() {
    return this.#frameIndex === this.#frameCount - 1;
  }

  async open(dataUrl) {
    this.#file = parseDataUrl(dataUrl);
    this.#restartDecoder();
    await Promise.all([this.#decoder.tracks.ready, this.#decoder.completed]);
    this.#frameCount = this.#decoder.tracks.selectedTrack.frameCount;
  }

  /** Select the frame at `time`, or the last frame if the track ends earlier. */
  async seek(time) {
    while (this.#boundaries.at(-1) <= time && this.#boundaries.length <= this.#frameCount) {
      await this.#decodeNextFrame();
    }
    const boundaryIndex = this.#boundaries.findLastIndex((boundary) => boundary <= time);
    const index = Math.min(boundaryIndex, this.#frameCount - 1);
    if (index < this.#decodedCount && !this.#cache.has(index)) this.#restartDecoder();
    while (this.#decodedCount <= index) await this.#decodeNextFrame();
    this.#frameIndex = index;
  }

  drawFrame() {
    const frame = this.#cache.get(this.#frameIndex);
    // Setting the size also clears the canvas, which transparent frames need.
    Object.assign(this.#canvas, { width: frame.displayWidth, height: frame.displayHeight });
    this.#canvas.getContext("2d").drawImage(frame, 0, 0);
  }

  close() {
    this.#evictFrames(0);
    this.#decoder?.close();
    this.#decoder = null;
  }

  #restartDecoder() {
    this.close();
    this.#decoder = new ImageDecoder(this.#file);
    this.#decodedCount = 0;
  }

  async #decodeNextFrame() {
    const frameIndex = this.#decodedCount++;
    const { image } = await this.#decoder.decode({ frameIndex });
    const storedDuration = image.duration / 1000;
    const duration = storedDuration > MAX_IGNORED_DURATION ? storedDuration : DEFAULT_DURATION;
    this.#boundaries[frameIndex + 1] = this.#boundaries[frameIndex] + duration;
    this.#cache.set(frameIndex, image);
    this.#evictFrames(Math.max(MAX_CACHED_PIXELS / (image.codedWidth * image.codedHeight), 1));
  }

  /** Close the oldest frames until at most `maxCount` remain. */
  #evictFrames(maxCount) {
    for (const [index, frame] of this.#cache) {
      if (this.#cache.size <= maxCount) return;
      frame.close();
      this.#cache.delete(index);
    }
  }
}

/** Plays several tracks in a loop. A step is a time at which any track changes its frame. */
class Player {
  isPlaying = true;
  #tracks;
  #callbacks;
  #isClosed = false;
  #timer;
  #queue = Promise.resolve();

  /** `onChange` is called after each step or pause, and `onError` if decoding fails. */
  constructor(canvases, { onChange, onError }) {
    this.#tracks = canvases.map((canvas) => new Track(canvas));
    this.#callbacks = { onChange, onError };
  }

  /** The time at which the current step starts. */
  get time() {
    return Math.max(...this.#tracks.map((track) => track.startTime));
  }

  /** Start to play one image for each canvas. The promise resolves after the first frame. */
  open(dataUrls) {
    return this.#enqueue(async () => {
      await Promise.all(this.#tracks.map((track, index) => track.open(dataUrls[index])));
      await this.#seek(0);
      this.#scheduleStep(performance.now());
    });
  }

  togglePlayback() {
    this.#enqueue(() => {
      this.isPlaying = !this.isPlaying;
      this.#scheduleStep(performance.now());
    });
  }

  /** Pause, and move by one step. `direction` is 1 or -1. */
  step(direction) {
    this.#enqueue(() => {
      this.isPlaying = false;
      clearTimeout(this.#timer);
      return direction > 0 ? this.#stepForward() : this.#stepBackward();
    });
  }

  close() {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    for (const track of this.#tracks) track.close();
  }

  /** Run `task` after the earlier ones, since a track can serve only one seek at a time. */
  #enqueue(task) {
    this.#queue = this.#queue.then(() => this.#runTask(task));
    return this.#queue;
  }

  async #runTask(task) {
    if (this.#isClosed) return;
    try {
      await task();
    } catch {
      // Closing a decoder rejects its pending frames, which is not a failure.
      if (!this.#isClosed) this.#callbacks.onError();
    }
    if (this.#isClosed) this.close(); // This releases whatever the task acquired after closing.
    else this.#callbacks.onChange();
  }

  /** If playing, set the timer for the step after the one that was due at `dueTime`. */
  #scheduleStep(dueTime) {
    clearTimeout(this.#timer);
    if (!this.isPlaying) return;
    const loopEnd = Math.max(...this.#tracks.map((track) => track.endTime));
    const duration = (this.#findNextTime() ?? loopEnd) - this.time;
    // Slow decoding slows the playback, so that no frame is skipped.
    const nextDueTime = Math.max(dueTime + duration, performance.now());
    const playStep = async () => {
      if (!this.isPlaying) return;
      await this.#stepForward();
      this.#scheduleStep(nextDueTime);
    };
    this.#timer = setTimeout(() => this.#enqueue(playStep), nextDueTime - performance.now());
  }

  /** Return the time of the next step, or null at the last one. */
  #findNextTime() {
    const tracks = this.#tracks.filter((track) => !track.isAtLastFrame);
    return tracks.length ? Math.min(...tracks.map((track) => track.endTime)) : null;
  }

  #stepForward() {
    return this.#seek((this.#findNextTime() ?? 0) + TIME_TOLERANCE);
  }

  #stepBackward() {
    const time = this.time - TIME_TOLERANCE - 1;
    return this.#seek(time < 0 ? Infinity : time);
  }

  async #seek(time) {
    await Promise.all(this.#tracks.map((track) => track.seek(time)));
    // Drawing waits for every track, so that the sides never show different times.
    for (const track of this.#tracks) track.drawFrame();
  }
}
