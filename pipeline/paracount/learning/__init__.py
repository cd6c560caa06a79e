"""The RBF SVM that accepts or rejects candidates: its features, its file and its training."""
