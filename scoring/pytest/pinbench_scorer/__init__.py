"""The part of the pytest runner that lives in the test process."""
