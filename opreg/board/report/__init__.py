"""`opreg doctor --report`: all that one short turn on a board can tell, in one file to send back."""
