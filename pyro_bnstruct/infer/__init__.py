"""Methods that infer graphs from scored parent sets. They know nodes by position, not by name."""
