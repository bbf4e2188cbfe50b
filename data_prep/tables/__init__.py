"""CSV, JSON, Parquet and workbooks: their columns and records."""
