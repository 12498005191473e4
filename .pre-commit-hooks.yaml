- id: quantize
  name: quantize images
  description: Shrink PNG, GIF and WebP files in place, without loss unless quantize.toml or --quality says so.
  entry: quantize --in-place --default-quality 100
  language: python
  types_or: [png, gif, webp]
  require_serial: true
