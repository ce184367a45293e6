"""`opreg export`: one op as a file of its own, which imports only torch and Triton."""
