"""Tables as people save them: text, workbooks and Parquet. What could be read in two ways is refused."""

from simstudy.sheets.files import read_matrix, read_sheet
from simstudy.sheets.sheet import Sheet
from simstudy.sheets.writing import write_table

__all__ = ["Sheet", "read_matrix", "read_sheet", "write_table"]
