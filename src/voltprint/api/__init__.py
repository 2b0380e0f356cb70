"""One function for each command, with its result. Each reads, cleans, infers and leaves the writing to the result."""
