"""Sources that are copied into a kit. They run only in a sandbox, on Python 3.9 or later."""
