"""From images with known answers to the examples that teach the SVMs."""
