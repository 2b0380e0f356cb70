"""Put readings on a time grid, match them with the records, and mend what is wrong with them."""
