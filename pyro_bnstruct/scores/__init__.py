"""Local scores: how well a parent set explains its child."""
