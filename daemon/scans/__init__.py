"""Steps settings through a grid, on a bench or on a recording, into one labelled data set."""
