"""Learning how agents choose among a question's real options, from a log's answers."""
