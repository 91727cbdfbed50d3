"""`publish`: the gate, and the evidence that goes with a result."""
