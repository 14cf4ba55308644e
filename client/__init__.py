"""What outside programs import."""
