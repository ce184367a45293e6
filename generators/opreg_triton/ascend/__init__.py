"""What Triton needs for Ascend: a mended interpreter, the real compiler, and tiles that fit its buffer."""
