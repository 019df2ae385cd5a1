"""Replication between our servers: backlogs, subscriptions, and what can be seen of them."""
