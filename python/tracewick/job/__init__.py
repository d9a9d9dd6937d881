"""The code that runs inside the traced process. It never imports `_core` or `report`."""
