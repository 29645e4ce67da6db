"""The plan page's form, to and from a raw plan. What cannot be read is passed on for the guard to speak of."""
