"""What benchmarks, profilers and our own probe print, as tables."""
