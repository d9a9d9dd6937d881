"""Reports on traces: typed tables, the findings drawn from them, and the ways to show them."""
