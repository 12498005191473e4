// Helpers that the other scripts share. The page joins all the scripts into one module.

const getElement = (id) => document.getElementById(id);
const formatCount = (count) => count.toLocaleString("en");

/** Return a new element. `text` is never parsed as markup. */
function createElement(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function formatBytes(bytes) {
  if (bytes === undefined) return "";
  if (bytes < 1e3) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(2)} MB`;
}

function formatScore(file) {
  if (file.score !== undefined) return file.score.toFixed(1);
  if (file.psnr !== undefined) return `${file.psnr.toFixed(1)} dB`;
  return file.preview ? "lossless" : "";
}
