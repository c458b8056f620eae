"""Keeps git in step with the journal, and backs up the user's files before a process can change them."""
