// The file table, with filtering and sorting.

// The number of rows appended at a time, so that a long list opens quickly.
const ROWS_PER_PAGE = 200;

// The records are sorted by rank, so a file's index is its rank.
const files = JSON.parse(getElement("files").textContent).map((file, rank) => ({
  ...file,
  rank,
  saved: file.before && file.after !== undefined ? 1 - file.after / file.before : undefined,
}));
const order = { key: "rank", direction: 1 };
const sortHeaders = [...document.querySelectorAll("[data-sort]")];
const nameCollator = new Intl.Collator(undefined, { numeric: true });
let visibleFiles = [];

/** Return the visible files that the viewer can show. */
const getViewableFiles = () => visibleFiles.filter((file) => file.preview);

// macOS may store an accented letter as two code points, whereas a keyboard produces one.
const normalizeForSearch = (text) => text.toLowerCase().normalize();

function compareFiles(first, second) {
  const [a, b] = [first[order.key], second[order.key]];
  // Files that lack the sort key go last in either direction.
  if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
  return order.direction * (typeof a === "string" ? nameCollator.compare(a, b) : a - b);
}

function createNameCell(file) {
  const name = createElement(file.preview ? "button" : "span", file.name, "name");
  if (file.preview) name.addEventListener("click", () => navigateToFile(file));
  const cell = createElement("td");
  cell.append(name);
  if (file.reason) cell.append(createElement("div", file.reason, "muted reason"));
  return cell;
}

function createSavedCell(file) {
  if (file.saved === undefined) return createElement("td");
  const percentage = `${Math.round(100 * Math.abs(file.saved))}%`;
  if (file.saved >= 0) return createElement("td", percentage, "number");
  const cell = createElement("td", `+${percentage}`, "number bad");
  cell.append(createElement("div", "larger", "reason"));
  return cell;
}

function createQualityCell(file) {
  if (!file.limit || file.limit === "score") return createElement("td", formatScore(file), "number");
  const cell = createElement("td", file.quality.toFixed(1), "number");
  cell.append(createElement("div", file.limit, "muted reason"));
  return cell;
}

function createRow(file) {
  const status = createElement("td");
  status.append(createElement("span", file.status, `status ${file.status.replace(" ", "-")}`));
  const row = createElement("tr");
  row.append(
    createNameCell(file),
    createElement("td", formatBytes(file.before), "number wide"),
    createElement("td", formatBytes(file.after), "number wide"),
    createSavedCell(file),
    createQualityCell(file),
    status,
  );
  return row;
}

function appendRows() {
  const rows = getElement("rows");
  const start = rows.childElementCount;
  rows.append(...visibleFiles.slice(start, start + ROWS_PER_PAGE).map(createRow));
  getElement("more").hidden = rows.childElementCount === visibleFiles.length;
}

/** Scroll to the row of `file` and focus it. The row is rendered first if necessary. */
function revealRow(file) {
  const index = visibleFiles.indexOf(file);
  if (index < 0) return;
  const rows = getElement("rows");
  while (rows.childElementCount <= index) appendRows();
  rows.children[index].querySelector(".name").focus({ preventScroll: true });
  rows.children[index].scrollIntoView({ block: "nearest" });
}

function renderSortHeaders() {
  const direction = order.direction > 0 ? "ascending" : "descending";
  for (const header of sortHeaders) {
    header.ariaSort = header.dataset.sort === order.key ? direction : null;
  }
}

function renderList() {
  const text = normalizeForSearch(getElement("search").value.trim());
  const status = getElement("status").value;
  const hasText = (file) => normalizeForSearch(file.name).includes(text);
  const hasStatus = (file) => !status || file.status === status;
  visibleFiles = files.filter(hasText).filter(hasStatus).sort(compareFiles);
  const counts = [visibleFiles.length, files.length];
  getElement("count").textContent = counts.map(formatCount).join(" of ");
  getElement("rows").replaceChildren();
  appendRows();
  renderSortHeaders();
}

function handleListChange() {
  renderList();
  replaceAddress();
}

for (const header of sortHeaders) {
  header.addEventListener("click", () => {
    order.direction = order.key === header.dataset.sort ? -order.direction : 1;
    order.key = header.dataset.sort;
    handleListChange();
  });
}
const statuses = new Set(files.map((file) => file.status));
for (const status of statuses) getElement("status").add(new Option(status));
getElement("search").addEventListener("input", handleListChange);
getElement("status").addEventListener("change", handleListChange);
getElement("more").addEventListener("click", appendRows);
