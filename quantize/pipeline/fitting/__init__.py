"""Fit an animation into `max_size` by choosing its scale, its frame rate and λ together.

`sampling` selects representative frames, and `size_model` encodes them to predict the file size.
`plan` trades resolution against frame rate, and `fit` runs the plan and calibrates the model.
"""
