"""Error metrics, visual masking and text detection."""
