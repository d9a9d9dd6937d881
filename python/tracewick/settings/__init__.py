"""Options, their defaults and their units, and the folder that a recording goes to."""
