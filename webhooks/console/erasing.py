"""The page that confirms an erasure."""
