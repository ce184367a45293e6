"""What runs at each call. `dispatch` is copied into the output, so it imports nothing of opreg."""
