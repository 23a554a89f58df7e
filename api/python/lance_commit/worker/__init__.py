"""The optional process beside the daemon that reads and writes values. It keeps no state."""
