"""One file for each command: its options, its call of the library, and what it prints."""
