"""A run as static files, drawn by the viewer's own code."""
