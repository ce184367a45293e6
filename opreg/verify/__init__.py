"""Judge someone else's kernel against a spec, and show where it is wrong."""
