"""Images in and results out. Knows files, and nothing of what the images show."""
