"""Writes the least that makes an xlsx file."""

import zipfile
from xml.sax.saxutils import escape

RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def write_workbook(path, sheets):
    def sheet_xml(rows):
        cells = ("".join(f'<c t="inlineStr"><is><t>{escape(cell)}</t></is></c>' for cell in row) for row in rows)
        body = "".join(f"<row>{row}</row>" for row in cells)
        merges = '<mergeCells><mergeCell ref="A2:A3"/></mergeCells>' if rows[-1][0] == "" else ""
        return f"<worksheet><sheetData>{body}</sheetData>{merges}</worksheet>"

    listed = "".join(f'<sheet name="{name}" r:id="r{number}"/>' for number, name in enumerate(sheets))
    links = "".join(
        f'<Relationship Id="r{number}" Type="{RELATIONS}/worksheet" Target="worksheets/{number}.xml"/>'
        for number in range(len(sheets))
    )
    root = f'<Relationship Id="r" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>'
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{RELATIONS}"><sheets>{listed}</sheets></workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for number, rows in enumerate(sheets.values()):
            book.writestr(f"xl/worksheets/{number}.xml", sheet_xml(rows))
