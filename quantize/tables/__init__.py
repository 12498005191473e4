"""Read tables of points for k-means, and write them back with their cluster labels.

`read.read_table` is the entry point. `delimited` or `workbook` splits a file into cells, `layout`
finds the header and the body, `columns` selects the measurements, and `measurements` parses them
with `numbers` and `units`. `write` encodes the output, and `centroids` reads initial centroids.
"""
