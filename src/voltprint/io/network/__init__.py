"""Networks in and out, and the stored model."""
