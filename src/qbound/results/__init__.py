"""What a run returns, its summary and its saved form."""
