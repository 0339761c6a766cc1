"""The triply periodic Fourier solver, whose walls and obstacles are solid regions with a penalty on the velocity."""
