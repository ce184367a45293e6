"""What runs at each call. `dispatch.py` is copied into the output, so it imports nothing of opreg."""
