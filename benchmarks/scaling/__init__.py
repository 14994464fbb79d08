"""Ten times the work may take at most ten times the time, and ten times the memory."""
