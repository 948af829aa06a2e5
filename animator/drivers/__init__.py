"""What makes a face move, one file for each kind."""
