"""The inner loops of palette design: histograms, colour spaces and opacity constraints."""
