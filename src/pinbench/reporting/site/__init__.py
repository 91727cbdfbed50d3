"""The results as static pages that need no network and no script."""
