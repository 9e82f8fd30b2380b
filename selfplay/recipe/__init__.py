"""Recipes: their keys, their files, and those that runs have stored."""
