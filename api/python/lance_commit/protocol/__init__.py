"""What the client exchanges with the daemon and with storage."""
