"""What an objective learns from beside a step's returns: teachers, and stored runs."""
