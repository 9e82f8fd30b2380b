"""Matches in which a seat is played from outside: by a person, a client or another trainer."""
