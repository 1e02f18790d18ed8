"""Local evidence for where each point lies: the observe step."""
