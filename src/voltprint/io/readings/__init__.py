"""From a table of readings, in any layout, to samples."""
