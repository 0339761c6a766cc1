"""Studies that train models on data of their own making, and compare them."""
