"""Measures training: each step's metrics, each checkpoint's play, and transfer to other tasks."""
