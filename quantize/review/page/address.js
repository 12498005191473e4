// Keep the filter, the sort order and the open file in the URL's fragment.
//
// The history has one entry for the list and, above it, one for the viewer. Other changes replace
// the current entry, so that Back closes the viewer however many files were shown.

const LIST_ENTRY = "list";
const VIEWER_ENTRY = "viewer";

/** Return the fragment for the list's controls and `file`, if any. Defaults are omitted. */
function buildFragment(file) {
  const values = {
    file: file?.name,
    filter: getElement("search").value,
    status: getElement("status").value,
    sort: order.key !== "rank" && order.key,
    order: order.direction < 0 && "descending",
  };
  const entries = Object.entries(values).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

function replaceAddress(file) {
  history.replaceState(file ? VIEWER_ENTRY : LIST_ENTRY, "", buildFragment(file));
}

function pushViewerAddress(file) {
  // Back must leave the list at the last file shown, not at its earlier scroll position.
  history.scrollRestoration = "manual";
  history.pushState(VIEWER_ENTRY, "", buildFragment(file));
}

/** Show `file` in the viewer, and record it in the history. */
function navigateToFile(file) {
  openViewer(file, getViewableFiles());
  if (history.state === VIEWER_ENTRY) replaceAddress(file);
  else pushViewerAddress(file);
}

/** Set the list's controls from `parameters`. An unknown value selects the default. */
function restoreControls(parameters) {
  const status = parameters.get("status");
  const key = parameters.get("sort");
  getElement("search").value = parameters.get("filter") ?? "";
  getElement("status").value = statuses.has(status) ? status : "";
  order.key = sortHeaders.some((header) => header.dataset.sort === key) ? key : "rank";
  order.direction = parameters.get("order") === "descending" ? -1 : 1;
}

function findFile(name) {
  // A name that is not valid Unicode has lone surrogates, which a URL replaces.
  return getViewableFiles().find((file) => file.name.toWellFormed() === name);
}

/** Update the page from the URL. `defaultFile` is opened if a new URL names no file. */
function applyAddress(defaultFile) {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const previousFragment = buildFragment();
  restoreControls(parameters);
  // Rendering an unchanged list would discard its focus and its appended rows.
  if (buildFragment() !== previousFragment) renderList();
  let file = findFile(parameters.get("file"));
  // An entry without a state comes from a link or an edited URL, and has no list entry below it.
  if (history.state === null) file ??= defaultFile;
  if (history.state === null || !file) replaceAddress();
  if (file) navigateToFile(file);
  else dialog.close();
}

dialog.addEventListener("close", () => {
  if (dialog.open) return; // The event is asynchronous, and a file was opened in the meantime.
  revealRow(view.file);
  if (history.state === VIEWER_ENTRY) history.back();
});
addEventListener("popstate", () => applyAddress());

renderList();
applyAddress(files.length === 1 ? getViewableFiles()[0] : undefined);
