"""Commands that check an answer, by measuring or simulating."""
