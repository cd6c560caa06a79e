"""Infected red cells by slide."""
