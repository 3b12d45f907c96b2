"""What single chapters need: their figures, tables and claims."""
