"""From a spec file to a validated `Spec`, and from its declarations to a signature."""
