"""How work gets done: what is due, in which process, and by which bundle or command."""
