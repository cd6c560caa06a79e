"""Points, counts, boxes and outlines, as other programs hold them."""
