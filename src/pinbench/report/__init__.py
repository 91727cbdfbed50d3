"""The report: terminal text, Markdown and the site."""
