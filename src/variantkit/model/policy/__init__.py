"""variants.toml, and the other pinned data that ships with variantkit."""
