"""Reading an answer as it arrives: to print it, to judge it, and to count its tokens."""
