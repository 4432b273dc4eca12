"""The app behind `engine-voip connect`: proximity voice for games that cannot be changed."""
