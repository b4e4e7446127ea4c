"""Using a loaded model: predicting, searching, updating, explaining and evaluating."""
