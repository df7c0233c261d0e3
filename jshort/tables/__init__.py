"""From tables in files to features, and models that predict from tables."""
