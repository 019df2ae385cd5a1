"""The built-in tests. They use only the public names; the plugin supplies their parameters."""
