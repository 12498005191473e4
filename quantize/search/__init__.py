"""Search for the λ at which any method of `methods/` meets a `quality` or a `max_size`.

`target` decides which searches to run, `quality` and `size` run and measure their trials, and
`secant` chooses each trial's λ. The update rule for quality is in `methods/rate_control.py`.
"""
