"""Tables, schemas and the encoding in which distances are measured."""
