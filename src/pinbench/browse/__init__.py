"""Commands that read stored runs: show, compare, checkout and finding."""
