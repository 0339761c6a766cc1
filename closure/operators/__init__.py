"""Neural operators between fields on 1, 2 or 3 axes, with their trainer."""
