"""Scripts that time how soon replication reacts: every state meets every event."""
