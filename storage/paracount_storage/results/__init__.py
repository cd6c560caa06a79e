"""The results folder, with its journal and its locks."""
