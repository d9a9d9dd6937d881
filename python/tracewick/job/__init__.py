"""What runs inside the traced process. It never imports the reading half."""
