"""Result folders, and the working files of a large run."""
