"""A file for each service, whose SOURCES say where its operations are read from."""
