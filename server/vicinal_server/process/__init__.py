"""What belongs to the operating system's process: its log, its memory and its children."""
