"""How the commands lay out their results in a terminal."""
