"""Quantize many files: find them, plan their outputs, and run one job for each.

- `policy` defines where outputs are written and which files may be replaced.
- `find` expands directories, patterns and lists into input files.
- `plan` builds a `Task` per input, names its output (`naming`), and checks for `collisions`.
- `run` starts one of the `executors`, to which `dispatch` submits the tasks in chunks.
- `job` runs one task and returns its `Outcome`, which `reporting` and `output_writer` populate.
"""
