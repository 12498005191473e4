// The dialog that shows one file before and after.

const BACKGROUNDS = ["chequered", "light", "dark"];
const MIN_ZOOM = 1 / 64;
const MAX_ZOOM = 64;
// The initial zoom, unless the whole image fits at a larger one.
const INITIAL_ZOOM = 4;

const dialog = getElement("viewer");
const stage = getElement("stage");
const slider = getElement("slider");
const [beforeLayer, afterLayer] = ["before-layer", "after-layer"].map(getElement);
const [beforeImage, afterImage, errorCanvas] = ["before", "after", "errors"].map(getElement);
const frameCanvases = ["before-frame", "after-frame"].map(getElement);

// `mode` is "split", "before", "after", "errors" or, for an animation, "pair". (`x`, `y`) is the
// image pixel at the centre of a layer.
const view = { files: [], file: null, comparison: null, mode: "split", background: 0, zoom: 1, x: 0, y: 0 };
// The player of the open animation, or null if its <img> elements play it.
let player = null;
// Incremented whenever the viewer leaves a file, so that unfinished loading can be abandoned.
let currentLoadId = 0;

/** Show a file. `files` is the list that the next and previous buttons navigate. */
async function openViewer(file, files) {
  unloadFile();
  const loadId = currentLoadId;
  Object.assign(view, { file, files, comparison: null });
  stage.setAttribute("aria-busy", "true");
  renderDetails(file);
  renderPosition();
  if (!dialog.open) dialog.showModal();
  const urls = ["before", "after"].map((side) => getElement(`${side}-${file.rank}`).textContent);
  [beforeImage.src, afterImage.src] = urls;
  const loads = await Promise.allSettled([beforeImage.decode(), afterImage.decode()]);
  if (loadId !== currentLoadId) return;
  if (loads.some((load) => load.status === "rejected")) {
    getElement("remarks").textContent = "This browser cannot show these images.";
    return;
  }
  if (file.preview.animated) await startPlayer(urls);
  if (loadId !== currentLoadId) return;
  slider.value = 50;
  if (file.preview.animated) showAnimation();
  else showStill();
  renderView();
  restoreFocus();
  stage.setAttribute("aria-busy", "false");
}

function unloadFile() {
  currentLoadId++;
  closePlayer();
}

function showAnimation() {
  view.mode = "pair";
  renderView(); // This mode halves the layer width, on which the zoom depends.
  actions.zoomToFit();
}

function showStill() {
  if (view.mode === "pair") view.mode = "split";
  view.comparison = compareImages(beforeImage, afterImage);
  drawErrorMap(errorCanvas, view.comparison.differences, ...getImageSize());
  renderView();
  actions.zoomToMaxError();
}

/** Focus the stage if the focused control is hidden for this kind of file. */
function restoreFocus() {
  if (!document.activeElement.offsetParent) stage.focus();
}

function startPlayer(urls) {
  player = new Player(frameCanvases, { onChange: renderPlayback, onError: fallBackToImages });
  return player.open(urls);
}

function closePlayer() {
  player?.close();
  player = null;
}

function fallBackToImages() {
  closePlayer();
  getElement("remarks").append(" This browser cannot pause or step this animation.");
  renderView();
}

function renderPlayback() {
  getElement("play").textContent = player.isPlaying ? "Pause" : "Play";
  getElement("time").textContent = `${(player.time / 1000).toFixed(2)} s`;
}

function renderDetails(file) {
  const { colors, palette, remarks } = file.preview;
  const colorCount = colors ? `${formatCount(colors)} colours` : "no palette";
  const sizes = `${formatBytes(file.before)} → ${formatBytes(file.after)}`;
  getElement("title").textContent = file.name;
  const note = file.reason ? `Note: ${file.reason}.` : "";
  getElement("details").textContent = `${sizes} · score ${formatScore(file)} · ${colorCount}`;
  getElement("remarks").textContent = [note, ...remarks].join(" ");
  getElement("error-scale").textContent = `Error, from 0 (black) to ${ERROR_MAP_MAX} levels (white)`;
  getElement("palette").ariaLabel = `The palette: ${colorCount}`;
  getElement("palette").replaceChildren(...palette.map(createSwatch));
}

function renderPosition() {
  const counts = [view.files.indexOf(view.file) + 1, view.files.length];
  getElement("position").textContent = counts.map(formatCount).join(" of ");
}

function createSwatch(hexCode) {
  const swatch = Object.assign(createElement("span"), { title: hexCode });
  swatch.style.background = hexCode;
  return swatch;
}

const getImageSize = () => [afterImage.naturalWidth, afterImage.naturalHeight];
const getLayerSize = () => [afterLayer.clientWidth, afterLayer.clientHeight];

/** Return the zoom at which the image fits. Above 1 it is an integer, for uniform pixel sizes. */
function computeFitZoom() {
  const [width, height] = getImageSize();
  const [layerWidth, layerHeight] = getLayerSize();
  const zoom = Math.min(layerWidth / width, layerHeight / height, MAX_ZOOM);
  return zoom > 1 ? Math.floor(zoom) : zoom;
}

function openAdjacentFile(direction) {
  const file = view.files[view.files.indexOf(view.file) + direction];
  if (file) navigateToFile(file);
}

// Each action is named by the `data-action` of its button.
const actions = {
  showPrevious: () => openAdjacentFile(-1),
  showNext: () => openAdjacentFile(1),
  closeViewer: () => dialog.close(),
  showSplit: () => (view.mode = "split"),
  flipImages: () => (view.mode = view.mode === "after" ? "before" : "after"),
  toggleErrorMap: () => (view.mode = view.mode === "errors" ? "split" : "errors"),
  togglePlayback: () => player?.togglePlayback(),
  stepBackward: () => player?.step(-1),
  stepForward: () => player?.step(1),
  zoomIn: () => (view.zoom = Math.min(2 ** Math.floor(Math.log2(view.zoom) + 1), MAX_ZOOM)),
  zoomOut: () => (view.zoom = Math.max(2 ** Math.ceil(Math.log2(view.zoom) - 1), MIN_ZOOM)),
  cycleBackground: () => (view.background = (view.background + 1) % BACKGROUNDS.length),
  zoomToFit() {
    const [width, height] = getImageSize();
    Object.assign(view, { zoom: computeFitZoom(), x: width / 2, y: height / 2 });
  },
  zoomToMaxError() {
    actions.zoomToFit();
    const peak = view.comparison?.peak;
    if (view.zoom >= INITIAL_ZOOM || !peak?.error) return;
    Object.assign(view, { zoom: INITIAL_ZOOM, x: peak.x, y: peak.y });
  },
};

const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);

/** Multiply the zoom by `factor`. The image pixel under the viewport's point (x, y) stays there. */
function zoomAround(factor, { x, y }) {
  const isOverBeforeLayer = x < afterLayer.getBoundingClientRect().left;
  const box = (isOverBeforeLayer ? beforeLayer : afterLayer).getBoundingClientRect();
  const previousZoom = view.zoom;
  view.zoom = clamp(previousZoom * factor, MIN_ZOOM, MAX_ZOOM);
  const shift = 1 - view.zoom / previousZoom;
  panView(shift * (x - box.left - box.width / 2), shift * (y - box.top - box.height / 2));
}

/** Move the image by a distance in screen pixels. */
function panView(deltaX, deltaY) {
  const [width, height] = getImageSize();
  view.x = clamp(view.x - deltaX / view.zoom, 0, width);
  view.y = clamp(view.y - deltaY / view.zoom, 0, height);
  renderView();
}

/** Update the dialog from `view`. */
function renderView() {
  dialog.dataset.mode = view.mode;
  dialog.classList.toggle("has-player", player !== null);
  stage.dataset.background = getElement("background").textContent = BACKGROUNDS[view.background];
  stage.style.setProperty("--split", `${slider.value}%`);
  stage.classList.toggle("enlarged", view.zoom >= 1);
  getElement("zoom").textContent = `${Math.round(100 * view.zoom)}%`;
  const activeAction = { split: "showSplit", errors: "toggleErrorMap" }[view.mode] ?? "flipImages";
  for (const name of ["showSplit", "flipImages", "toggleErrorMap"]) {
    const isPressed = name === activeAction && view.mode !== "pair";
    dialog.querySelector(`[data-action=${name}]`).ariaPressed = isPressed;
  }
  const [width, height] = getImageSize();
  const [layerWidth, layerHeight] = getLayerSize();
  for (const image of [beforeImage, afterImage, errorCanvas, ...frameCanvases]) {
    Object.assign(image.style, {
      width: `${width * view.zoom}px`,
      height: `${height * view.zoom}px`,
      left: `${Math.round(layerWidth / 2 - view.x * view.zoom)}px`,
      top: `${Math.round(layerHeight / 2 - view.y * view.zoom)}px`,
    });
  }
}

for (const button of dialog.querySelectorAll("[data-action]")) {
  button.addEventListener("click", () => {
    actions[button.dataset.action]();
    renderView();
  });
}

slider.addEventListener("input", () => {
  view.mode = "split";
  renderView();
});
dialog.addEventListener("close", () => {
  if (!dialog.open) unloadFile(); // The event is asynchronous, so another file may be open.
});
new ResizeObserver(renderView).observe(stage);
