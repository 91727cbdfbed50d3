"""The leaderboard, as the report shows it."""
