"""Reads termbases as clients deliver them. Every format gives concepts, and two languages make entries of those.

- `entries`: concepts, statuses, and the entries that a glossary holds
- `cells`: the synonyms and notes in a cell
- `columns`: what each column of a table holds
- `tables`, `tbx`: the concepts in a table's rows, and in TBX or MultiTerm's XML
- `reading`: from a file to its entries
"""
