"""How a library behaves when it runs: our own probe, and the evidence of others."""
