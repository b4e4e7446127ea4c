"""This package reads files as people save them, for the SDK and the command line, and writes predictions.

`reading.read_parts` tells a file's kind and hands it to that kind's reader. For delimited text, `dialect` finds the
separator, `layout` finds the header, `delimited` reads the cells, and `records` names and cleans them.
"""
