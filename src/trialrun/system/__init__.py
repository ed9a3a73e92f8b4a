"""What touches the operating system: the network, processes, the event loop and threads."""
