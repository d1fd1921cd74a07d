"""What becomes of a turn's report."""
