"""What the user asked for: the parsers of what they type, and the typed result."""
