"""Model traffic: the relay, prices and the scripted model."""
