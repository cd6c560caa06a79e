"""What the names of loose image files mean, worked out from the whole listing and, if need be, the pictures."""
