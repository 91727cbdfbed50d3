"""`verify`: holding an execution against its own hashes, and against a fresh computation."""
