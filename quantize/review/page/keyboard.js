// The viewer's keys.

// The distance that an arrow key pans, in screen pixels.
const PAN_STEP = 60;
// The distance that a paging key pans, as a fraction of the stage's height.
const PAGE_FRACTION = 0.8;
const PAN_KEYS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const panByPage = (direction) => panView(0, -direction * PAGE_FRACTION * stage.clientHeight);

function handleSpace(event) {
  if (player) player.togglePlayback();
  else panByPage(event.shiftKey ? -1 : 1);
}

/** Handle a key that would scroll a page, and return whether `event` is such a key. */
function handleScrollingKey(event) {
  const { key, target } = event;
  if (key === " " && !target.matches("button")) handleSpace(event);
  else if (target === slider) return false; // The slider has its own use for the others.
  else if (key in PAN_KEYS) panView(...PAN_KEYS[key].map((direction) => direction * PAN_STEP));
  else if (key === "PageDown") panByPage(1);
  else if (key === "PageUp") panByPage(-1);
  else return false;
  return true;
}

function clickButtonForKey(key) {
  const hasKey = (button) => button.dataset.key.split(" ").includes(key.toLowerCase());
  const button = [...dialog.querySelectorAll("[data-key]")].find(hasKey);
  if (button?.offsetParent) button.click(); // A hidden button has no `offsetParent`.
}

// The listener is on the document because the focus leaves the dialog if its control is hidden.
document.addEventListener("keydown", (event) => {
  if (!dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
  if (handleScrollingKey(event)) event.preventDefault();
  else clickButtonForKey(event.key);
});
