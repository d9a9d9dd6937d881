"""What a traced process does about the libraries around it."""
