"""The text, tables, figures and HTML page of a study's report."""
