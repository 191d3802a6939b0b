"""Metrics of single translations: users' own, and the expected scores by which MBR chooses."""
