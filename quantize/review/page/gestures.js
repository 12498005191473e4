// Pan and zoom the viewer with a mouse, a touchpad or a touch screen.

// The wheel distance, in pixels, that doubles the zoom. A touchpad reports a pinch as a short
// wheel movement with the Control key.
const WHEEL_DOUBLING_PIXELS = 300;
const PINCH_DOUBLING_PIXELS = 70;
// The pixels in one unit of each `WheelEvent.deltaMode`: a pixel, a line and a page.
const WHEEL_UNIT_PIXELS = [1, 33, 300];

// The last position of each pointer that drags the image, by `pointerId`.
const pointers = new Map();
let dividerPointerId = null;

const getEventPoint = (event) => ({ x: event.clientX, y: event.clientY });

/** Return the centre of the pointers, and the distance between the first two, or 0 for one. */
function measurePointers() {
  const [first, second = first] = pointers.values();
  return {
    x: (first.x + second.x) / 2,
    y: (first.y + second.y) / 2,
    distance: Math.hypot(first.x - second.x, first.y - second.y),
  };
}

function dragImage(event) {
  const previous = measurePointers();
  pointers.set(event.pointerId, getEventPoint(event));
  const current = measurePointers();
  if (previous.distance && current.distance) {
    zoomAround(current.distance / previous.distance, previous);
  }
  panView(current.x - previous.x, current.y - previous.y);
}

function dragDivider(event) {
  slider.value = (100 * (event.clientX - stage.getBoundingClientRect().left)) / stage.clientWidth;
  renderView();
}

function releasePointer(event) {
  pointers.delete(event.pointerId);
  if (event.pointerId === dividerPointerId) dividerPointerId = null;
}

function handleWheel(event) {
  event.preventDefault();
  const unit = WHEEL_UNIT_PIXELS[event.deltaMode];
  const doublingPixels = event.ctrlKey ? PINCH_DOUBLING_PIXELS : WHEEL_DOUBLING_PIXELS;
  zoomAround(2 ** ((-unit * event.deltaY) / doublingPixels), getEventPoint(event));
  panView(-unit * event.deltaX, 0);
}

stage.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return; // A context menu would swallow the button's release.
  stage.setPointerCapture(event.pointerId);
  if (event.target.id === "divider") dividerPointerId = event.pointerId;
  else pointers.set(event.pointerId, getEventPoint(event));
});
stage.addEventListener("pointermove", (event) => {
  if (event.pointerId === dividerPointerId) dragDivider(event);
  else if (pointers.has(event.pointerId)) dragImage(event);
});
// The listeners are on the document because the dialog may close during a drag.
document.addEventListener("pointerup", releasePointer);
document.addEventListener("pointercancel", releasePointer);
stage.addEventListener("wheel", handleWheel, { passive: false });
