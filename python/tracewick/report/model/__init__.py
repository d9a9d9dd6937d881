"""The tables' types, and ways to pick and group their rows. It imports nothing of ours."""
