"""Your own table: reading it, the estimators, and the report."""
