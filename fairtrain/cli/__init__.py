"""The command line. Slow imports wait until the arguments have been checked."""
