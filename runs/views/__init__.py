"""Pages. They are thin, and call the functions that the API calls."""
