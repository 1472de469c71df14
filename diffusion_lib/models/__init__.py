"""A trained model: its parts, its file, `sample`, the recipes and the quality figures."""
