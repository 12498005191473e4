"""The pipeline: read → prepare → fit an animation → run a method → select the output.

The command, the Python functions and batches all call `reading`, `run` and `selection` in turn.
"""
