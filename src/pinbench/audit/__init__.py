"""The audit: how a harness fared in the sessions that agents have logged on this machine."""
