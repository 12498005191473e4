// Compute the error between two images of equal size.

// The side, in pixels, of the square blocks that are searched for the maximum error.
const BLOCK_SIZE = 8;
// The weight of a block's mean error relative to its per-pixel error. A bias is visible, whereas
// dither noise averages out.
const MEAN_ERROR_WEIGHT = 4;
// The channel difference, in 8-bit levels, at which the error map saturates to white.
const ERROR_MAP_MAX = 32;

/** Return the RGBA bytes of `image` composited over `background`, as the browser renders it. */
function compositeOver(image, background) {
  const { naturalWidth: width, naturalHeight: height } = image;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.fillStyle = background;
  context.fillRect(0, 0, width, height);
  context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, width, height).data;
}

/** Return each pixel's maximum channel difference, and the block with the maximum error. */
function compareImages(before, after) {
  const { naturalWidth: width, naturalHeight: height } = after;
  const differences = new Uint8Array(width * height);
  let peak = { error: 0, x: width / 2, y: height / 2 };
  // An alpha error may be visible over only one of these backgrounds.
  for (const background of ["black", "white"]) {
    const pair = [compositeOver(before, background), compositeOver(after, background)];
    for (let top = 0; top < height; top += BLOCK_SIZE) {
      for (let left = 0; left < width; left += BLOCK_SIZE) {
        const right = Math.min(left + BLOCK_SIZE, width);
        const bottom = Math.min(top + BLOCK_SIZE, height);
        const error = measureBlock(pair, width, { left, top, right, bottom }, differences);
        if (error > peak.error) peak = { error, x: (left + right) / 2, y: (top + bottom) / 2 };
      }
    }
  }
  return { differences, peak };
}

/** Return a block's error, and update `differences` with each pixel's maximum difference. */
function measureBlock([before, after], width, { left, top, right, bottom }, differences) {
  let error = 0;
  for (let channel = 0; channel < 3; channel++) {
    let sum = 0;
    for (let y = top; y < bottom; y++) {
      for (let pixel = y * width + left; pixel < y * width + right; pixel++) {
        const difference = before[4 * pixel + channel] - after[4 * pixel + channel];
        sum += difference;
        error += difference * difference;
        differences[pixel] = Math.max(differences[pixel], Math.abs(difference));
      }
    }
    error += (MEAN_ERROR_WEIGHT * sum * sum) / (BLOCK_SIZE * BLOCK_SIZE);
  }
  return error;
}

/** Draw `differences` as a heat map, from black through red and yellow to white. */
function drawErrorMap(canvas, differences, width, height) {
  const map = new ImageData(width, height);
  differences.forEach((difference, pixel) => {
    const heat = (3 * 255 * difference) / ERROR_MAP_MAX;
    const offset = 4 * pixel;
    for (let channel = 0; channel < 3; channel++) map.data[offset + channel] = heat - 255 * channel;
    map.data[offset + 3] = 255;
  });
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(map, 0, 0);
}
