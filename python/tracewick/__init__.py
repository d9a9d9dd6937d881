"""A flight recorder and profiler for Python and PyTorch jobs."""
