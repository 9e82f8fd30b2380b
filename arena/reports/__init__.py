"""Records and leaderboards as text, for terminals, spreadsheets and other programs."""
