"""The `gqsim` command: one module a subcommand."""
