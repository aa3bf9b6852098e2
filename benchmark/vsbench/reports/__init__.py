"""Tables, figures and the web page."""
