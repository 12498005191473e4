"""The inner loops that map pixels to palette indices: nearest-colour search and dithering."""
