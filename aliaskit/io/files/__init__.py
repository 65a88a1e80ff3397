"""Text, JSON, Parquet, Arrow and Vowpal Wabbit files, as a DuckDB relation of the wanted columns."""
