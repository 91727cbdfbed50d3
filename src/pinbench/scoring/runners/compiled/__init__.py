"""Running the tests of Go and Rust. This package is copied into the sandbox, and runs there.

So it imports only the standard library.
"""
