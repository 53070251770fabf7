"""Built-in data sets, preprocessing, and readers of tables, graphs and images."""
