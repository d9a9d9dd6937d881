"""The programs that the speed targets refer to."""
