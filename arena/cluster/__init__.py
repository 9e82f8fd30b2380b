"""Plays matches on Ray's workers. Every module here but `placement` loads Ray."""
