"""From the text of a cell to values: shapes, dtypes, views and attributes."""
