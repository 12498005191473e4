"""The inner loops of the error metrics, visual masking and text detection."""
