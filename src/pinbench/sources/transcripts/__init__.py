"""Cases for trace evaluation, from the logs of real sessions."""
