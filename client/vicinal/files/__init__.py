"""This package reads files as people save them, for the SDK and the command line, and writes predictions.

`reading.read_parts` is the way in. It detects a file's format, and hands the file to that format's reader:

- `parquet`, `json_lines`, `arff` and `libsvm` read the formats that say which columns they have.
- `workbook` reads a spreadsheet, and `delimited` reads CSV and similar text. For text, `dialect` first finds the
  separator. For both, `layout` finds the header, and `records` then names and cleans the cells.

Text stays text here. The server parses numbers and dates, by the formats that it stores with the model.
"""
