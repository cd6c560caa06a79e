"""Labels for the candidates in smears."""
