"""Tries `rackwise check --against` on edits of made-up sites."""
