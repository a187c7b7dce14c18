"""What was done, kept in the cluster. Rows gather in Redis, and are saved in batches."""
