"""What connects the topics to other systems, and the one runtime that runs it all."""
