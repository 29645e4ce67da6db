"""The API for routes and plans."""
