"""The HTTP interface. A route parses its input, calls one function of `service`, and formats the answer."""
