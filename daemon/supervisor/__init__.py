"""The process that holds the state, starts and watches the others, and answers control requests."""
