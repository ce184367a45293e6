"""The subcommands that this backend adds to `opreg`."""
