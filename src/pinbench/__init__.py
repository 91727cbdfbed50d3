"""Does this harness make a coding agent better, and at what cost?"""
