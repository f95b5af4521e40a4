"""The policies that only the account's owners can write: those of their key and their roles."""
