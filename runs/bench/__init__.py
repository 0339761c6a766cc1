"""`eddywall bench`: what each part costs, every measurement in a process of its own."""
