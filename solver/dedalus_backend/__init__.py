"""The parts of the Dedalus back end. Only `layout` can be imported without Dedalus."""
