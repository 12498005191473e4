"""The review page: a self-contained HTML report with before and after images for a run.

`collect` retains the lowest-ranked outcomes, and `write` renders them with the template in `page/`.
"""
