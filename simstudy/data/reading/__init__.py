"""Tables as people save them: text, workbooks and Parquet. What could be read in two ways is refused."""

from simstudy.data.reading.files import read_matrix, read_sheet
from simstudy.data.reading.table import Sheet
from simstudy.data.reading.writing import write_table

__all__ = ["Sheet", "read_matrix", "read_sheet", "write_table"]
