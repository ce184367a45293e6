"""What runs at each call. `dispatch.py` is copied into generated packages, so it imports nothing of opreg."""
