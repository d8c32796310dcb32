"""Answers to the questions that people ask of their own agents."""
