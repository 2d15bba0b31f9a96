"""The conversion of a user's table to coded rows with an intervention mask."""
