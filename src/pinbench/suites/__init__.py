"""Public suites and other imports: Harbor, SWE-bench, polyglot and local manifests."""
