"""The built-in workloads: those of the mails on pgsql-hackers, and the catalog."""
