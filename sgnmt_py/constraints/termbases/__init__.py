"""Reads termbases as clients deliver them. Every format gives concepts, and two languages make entries of those.

- `languages`: the names and codes of languages, and which of a termbase's the decoder needs
- `entries`: concepts, statuses, and the entries that a glossary holds
- `cells`: the synonyms and notes in a cell
- `rows`: the rows of a text file or a workbook
- `columns`: what each column of a table holds
- `tables`, `tbx`: the concepts in those rows, and in TBX or MultiTerm's XML
- `reading`: from a file to its entries
"""
