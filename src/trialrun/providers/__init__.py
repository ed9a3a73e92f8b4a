"""Model APIs: one wire format a file, and the client that sends them."""
