"""The kinds of measurement. Each returns facts, and knows no threshold."""
