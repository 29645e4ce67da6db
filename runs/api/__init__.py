"""The API for runs and what comes of them."""
