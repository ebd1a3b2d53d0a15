"""The copy of runs and their audit in SQL. Nothing that sends, stops or deduplicates reads it."""
