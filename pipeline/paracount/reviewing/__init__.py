"""`paracount review`: a local page on which to look at a run's finds, correct them, and learn from that."""
