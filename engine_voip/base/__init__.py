"""What every other folder shares: errors, settings, stored files, rate limits and the words for players and targets."""
