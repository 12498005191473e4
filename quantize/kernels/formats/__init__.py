"""The inner loops of file formats: deflate, LZW, PNG's row filters and the packing of bits."""
