"""Predict a library's size and compile time from a sample of its files."""
