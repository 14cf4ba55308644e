"""The processes that the supervisor runs. Each is a `Host`."""
