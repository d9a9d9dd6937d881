"""A trace's tables as Arrow: `tracewick.load`, `query`, and export to Parquet."""
