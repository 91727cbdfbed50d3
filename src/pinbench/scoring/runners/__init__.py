"""The runners that execute a suite of hidden tests in a sandbox and report each test's verdict."""
