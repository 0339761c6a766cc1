"""The POU-MOR stress closure: a partition of unity over MOR-Physics experts and a zero expert."""
