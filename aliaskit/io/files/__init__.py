"""CSV, TSV, JSON Lines and Parquet files, as a DuckDB relation of the wanted columns."""
