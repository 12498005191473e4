"""Map pixels to palette indices, by nearest entry or with dithering, in stills and animations."""
