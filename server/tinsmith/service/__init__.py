"""What can be asked of a home. Every front end calls these functions, and they check who is asking."""
