"""Tables with a column for each language, as termbases and translation memories are.

- `rows`: the rows of a text file or a workbook
- `headings`: the language or the side that a heading names
- `choice`: which two of a file's languages are translated from and into
"""
