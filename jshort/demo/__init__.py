"""The coloured-ink digits that `jshort demo` learns to read."""
